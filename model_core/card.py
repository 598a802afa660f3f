"""A model folder's description, which can be read and checked without loading torch."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from math import inf
from pathlib import Path
from typing import Any

from model_core.errors import BadModel
from model_core.sam.base_weights import BASE_REPOSITORY
from model_core.scale import Scale

STARTER, MAPSAM2 = Path(__file__).parent / "starter", Path(__file__).parent / "mapsam2"
CARD_FILE, DETECTOR_FILE, TRACKER_FILE = "model.json", "detector.safetensors", "tracker.safetensors"
LAYER_FILE, SEEDS_FILE = "layer.safetensors", "seeds.safetensors"
READER_FILE = "reader.safetensors"
PICTURE_FILE, PAIRS_FILE = "validation.png", "pairs.png"
MODEL_FILES = READER_FILE, DETECTOR_FILE, TRACKER_FILE, LAYER_FILE, SEEDS_FILE, PICTURE_FILE, PAIRS_FILE
FORMAT = 4
SEGMENTERS = ("small", "sam2", "unet", "fcn", "deeplabv3", "mobilenetv3")  # Networks for a layer; the default first.
# How far beyond a region, in model pixels, a model looks: for a tracker, detector tiles and the largest window.
READER_HALO_PX, HALO_PX, LAYER_HALO_PX = 256, 384, 448
LAYER_NAME = re.compile(r"\w[\w-]{0,63}")  # It names a folder.
_RANGES = {
    "zoom": (0.01, 100),
    "dpi": (1, 1e5),
    "pixel_m": (1e-4, 1e5),
    "lora_rank": (0, inf),
    "memory_layers": (0, 4),
    "encoder_blocks": (4, 14),
    "presence_bias": (-inf, inf),
    "min_confidence": (0, 1),
    "cleaning_px": (0, 31),
    "least_area_px": (0, 1e5),
}


@dataclass(frozen=True, kw_only=True)
class ModelCard(Scale):
    """Earlier formats lack some of the fields that have defaults here."""

    format: int = FORMAT
    base: str | None = None  # None for a reader.
    reader: bool = False  # A building model is a reader, or else a detector and a tracker.
    layer: str | None = None  # None for a building model.
    segmenter: str = "sam2"
    large: bool = False  # A library's segmenter has the size for a GPU.
    cleaning_px: int = 0  # A layer's mask is opened and closed with a disc this wide.
    least_area_px: int = 0  # A smaller piece of a layer is no feature.
    distilled: bool = False  # A building tracker has a small encoder in the place of Hiera, and all its own weights.
    encoder_blocks: int = 4
    lora_rank: int = 0
    memory_layers: int = 0
    presence_bias: float = 0  # Added to the tracker's logits: training shows it far more false prompts than maps do.
    min_confidence: float = 0
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def weight_files(self) -> tuple[str, ...]:
        if not self.layer:
            return (READER_FILE,) if self.reader else (DETECTOR_FILE, TRACKER_FILE)
        return (LAYER_FILE, SEEDS_FILE) if self.segmenter == "sam2" else (LAYER_FILE,)

    @property
    def needs_base(self) -> bool:
        return self.segmenter == "sam2" and not self.distilled and not self.reader

    @property
    def halo_px(self) -> int:
        return LAYER_HALO_PX if self.layer else READER_HALO_PX if self.reader else HALO_PX

    @classmethod
    def read(cls, folder: Path) -> "ModelCard":
        _check_present(folder, CARD_FILE)
        try:
            stored = dict(json.loads((folder / CARD_FILE).read_bytes()))
            if stored.get("format", FORMAT) > FORMAT:
                raise BadModel(f"{folder}: model format {stored['format']} is newer than this Mapstrata. Upgrade it.")
            card = cls(**stored)
            card._check_values()
        except (ValueError, TypeError) as error:
            raise BadModel(f"{folder / CARD_FILE}: damaged ({error}). Restore it, or train the model again.") from error
        for name in card.weight_files:
            _check_present(folder, name)
            _tensor_names(folder / name, card.training.get("sha256", {}).get(name))
        card._check_shape(folder)
        return card

    def write(self, folder: Path) -> None:
        (folder / CARD_FILE).write_text(json.dumps(asdict(self), indent=2) + "\n")

    def _check_shape(self, folder: Path) -> None:
        names = _tensor_names(path := folder / (LAYER_FILE if self.layer else self.weight_files[-1]))
        adapted = self.encoder_blocks if self.lora_rank else 0
        for prefix, count in (("blocks.", adapted), ("memory_attention.layers.", self.memory_layers)):
            if len({name.removeprefix(prefix).split(".")[0] for name in names if name.startswith(prefix)}) != count:
                raise BadModel(f"{path}: does not fit its {CARD_FILE}. Restore both, or train the model again.")

    def _check_values(self) -> None:
        if self.base != (None if self.reader else BASE_REPOSITORY):
            raise ValueError(f"base cannot be {self.base!r}")
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if not (
                least <= value <= most
                if isinstance(value, int | float)
                else value is None and name in ("dpi", "pixel_m")
            ):
                raise ValueError(f"{name} cannot be {value!r}")
        if self.reader and not self.dpi:
            raise ValueError("a reader needs a dpi")
        if self.layer is not None and (self.reader or not LAYER_NAME.fullmatch(self.layer)):
            raise ValueError(f"layer cannot be {self.layer!r}")
        if self.segmenter not in SEGMENTERS:
            raise ValueError(f"segmenter cannot be {self.segmenter!r}")
        if not isinstance(self.training, dict):
            raise ValueError("training is not an object")


def model_folder(name: str | Path, base: Path = Path()) -> Path:
    """The folder of this name within `base`, or if there is none the shipped model of this name."""
    shipped = {folder.name: folder for folder in (STARTER, MAPSAM2)}
    return base / name if (base / name).exists() else shipped.get(str(name), base / name)


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _check_present(folder: Path, name: str) -> None:
    if not (folder / name).is_file():
        raise BadModel(
            f"{folder}: not a model folder, as it has no {name}. "
            "Give a whole model folder; if training was interrupted, repeat its command."
        )


def _tensor_names(path: Path, recorded_sha256: str | None = None) -> list[str]:
    from safetensors import SafetensorError, safe_open  # Not needed to import the inference path.

    try:
        if recorded_sha256 and recorded_sha256 != sha256(path):
            raise ValueError("it is not the file that training wrote")
        return list(safe_open(path, "numpy").keys())
    except (SafetensorError, ValueError) as error:
        raise BadModel(f"{path}: damaged ({error}). Restore it, or train the model again.") from error


def model_digest(folder: Path, card: ModelCard) -> str:
    """Changes whenever the model does, wherever its folder is."""
    digest = hashlib.sha256()
    for name in (CARD_FILE, *card.weight_files):
        digest.update((folder / name).read_bytes())
    return digest.hexdigest()[:16]
