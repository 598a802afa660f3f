"""One synthetic series saved in each lossless encoding: are the buildings the same?

    python -m benchmarks.encodings

It has 256 colours and lies on the tiles of web maps, so that a palette and MBTiles lose nothing. Grey
and 1-bit scans are compared with RGB scans of the same pixels.
"""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

from model_core.metrics import tally
from model_core.synthetic.series import make_series
from pipeline.grid import LON_LAT, transformer
from pipeline.run.folder import RunFolder
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import YEARS, found_labels

CRS = "EPSG:3857"
_HALF_WORLD_M = 20037508.342789244
_PIXEL = _HALF_WORLD_M / 2**23  # At zoom 16.
TRANSFORM = Affine(_PIXEL, 0, 1356 * 256 * _PIXEL, 0, -_PIXEL, 9704 * 256 * _PIXEL)
IN_COLOUR = (
    "palette", "16-bit", "float", "rgba", "cmyk", "jpeg 2000", "mbtiles", "world file", "control points",
    "quarter turn", "south up", "oziexplorer", "qgis points",
)  # fmt: skip
ENCODINGS = (*IN_COLOUR, "grey", "1-bit")


def pixels_for(encoding: str, rgb: np.ndarray) -> np.ndarray:
    """RGB that the encoding can hold."""
    if encoding in IN_COLOUR:
        return np.asarray(Image.fromarray(rgb).quantize(dither=Image.Dither.NONE).convert("RGB"))
    grey = rgb[..., 1:2].repeat(3, axis=2)
    return grey if encoding == "grey" else (grey > 130) * np.uint8(255)


def save(encoding: str, rgb: np.ndarray, stem: Path) -> Path:
    bands, (height, width) = rgb.transpose(2, 0, 1), rgb.shape[:2]
    corners = [(x, y, *(TRANSFORM @ (x, y))) for x in (0, width) for y in (0, height)]
    if encoding in ("world file", "oziexplorer", "qgis points"):
        Image.fromarray(rgb).save(path := stem.with_suffix(".png"))
        suffix, text = _side_file(encoding, path, corners)
        stem.with_suffix(suffix).write_text(text)
        return path
    colours, indices = np.unique(rgb.reshape(-1, 3), axis=0, return_inverse=True)
    values, options = {
        "rgb": (bands, {}),
        "palette": (indices.reshape(1, height, width).astype(np.uint8), {}),
        "grey": (bands[:1], {}),
        "1-bit": (bands[:1] // 255, {"nbits": 1, "compress": "ccittfax4"}),
        "16-bit": (bands * np.uint16(257), {}),
        "float": (bands / np.float32(255), {}),
        "rgba": (np.r_[bands, bands[:1] | 255], {"photometric": "rgb", "alpha": "yes"}),
        "cmyk": (np.r_[~bands, bands[:1] & 0], {"photometric": "cmyk"}),
        "jpeg 2000": (bands, {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}),
        "mbtiles": (bands, {"driver": "MBTiles", "tile_format": "png", "resampling": "nearest"}),
        "control points": (
            bands,
            {"transform": None, "gcps": [GroundControlPoint(y, x, *on) for x, y, *on in corners]},
        ),
        "quarter turn": (np.rot90(bands, axes=(1, 2)), {"transform": TRANSFORM @ Affine(0, -1, width, 1, 0, 0)}),
        "south up": (bands[:, ::-1], {"transform": TRANSFORM @ Affine(1, 0, 0, 0, -1, height)}),
    }[encoding]
    path = stem.with_suffix({"jpeg 2000": ".jp2", "mbtiles": ".mbtiles"}.get(encoding, ".tif"))
    profile = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM, "dtype": values.dtype} | options
    with rasterio.open(path, "w", count=len(values), height=values.shape[1], width=values.shape[2], **profile) as scan:
        if encoding == "palette":
            scan.write_colormap(1, dict(enumerate(map(tuple, colours.tolist()))))
            scan.colorinterp = [ColorInterp.palette]
        scan.write(values)
    return path


def _side_file(encoding: str, image: Path, corners: list[tuple[float, ...]]) -> tuple[str, str]:
    if encoding == "world file":
        centred = TRANSFORM @ Affine.translation(0.5, 0.5)
        return ".pgw", "\n".join(map(repr, centred.to_shapely()))
    if encoding == "qgis points":
        rows = [f"{east},{north},{x},{-y},1" for x, y, east, north in corners]
        return ".png.points", "\n".join([f"#CRS: {CRS}", "mapX,mapY,sourceX,sourceY,enable", *rows])
    lines = ["OziExplorer Map Data File Version 2.2", "Sheet", image.name, "1 ,Map Code,", "WGS 84,WGS 84,0,0,WGS 84"]
    lines += ["Reserved 1", "Reserved 2", "Magnetic Variation,,,E", "Map Projection,Latitude/Longitude,PolyCal,No"]
    for number, (x, y, *ground) in enumerate(corners, start=1):
        lon, lat = (f"{int(v)},{v % 1 * 60:.8f}" for v in transformer(CRS, LON_LAT).transform(*ground))
        lines.append(f"Point{number:02},xy,{x},{y},in,deg,{lat},N,{lon},E,grid,,,,N")
    return ".map", "\n".join([*lines, "Projection Setup,,,,,,,,,,", ""])


def write_catalogue(encoding: str, images: list[np.ndarray], folder: Path) -> Path:
    folder.mkdir(parents=True)
    crs = CRS * (encoding == "world file")
    paths = [save(encoding, image, folder / str(year)) for year, image in zip(YEARS, images, strict=False)]
    rows = [f"{path.name},{path.stem},32000,{crs}" for path in paths]
    (folder / "catalogue.csv").write_text("\n".join(["path,year,scale,crs", *rows]))
    return folder / "catalogue.csv"


def _buildings(encoding: str, images: list[np.ndarray], folder: Path) -> np.ndarray:
    run_serially(write_catalogue(encoding, images, folder), folder / "out")
    crs = RunFolder(folder / "out").existing()["crs"]
    west, north = transformer(CRS, crs).transform(TRANSFORM.c, TRANSFORM.f)
    return found_labels(folder / "out", YEARS, (1600, 1600), Affine(1, 0, west - 150, 0, -1, north + 150))


def main() -> None:
    series, plain = make_series(1000, 768, 768, buildings=150, max_shift_px=5), {}
    with tempfile.TemporaryDirectory() as scratch:
        for encoding in ENCODINGS:
            images, kind = [pixels_for(encoding, e.image) for e in series], encoding * (encoding not in IN_COLOUR)
            if kind not in plain:
                plain[kind] = _buildings("rgb", images, Path(scratch, f"rgb {kind}"))
            score = tally(_buildings(encoding, images, Path(scratch, encoding)), plain[kind])
            same = score.dated / max(score.true, score.predicted)
            print(f"{encoding:16}{score.predicted:4} buildings, {same:.1%} the same, with the same dates", flush=True)


if __name__ == "__main__":
    main()
