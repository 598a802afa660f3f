import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image
from pyproj import Transformer

from pipeline.catalogue.rows import read_rows
from tests.pipeline.sources.services import colour_at, listed, png

WIDTH, HEIGHT = 250, 200
MASK = shapely.Polygon([(20, 10), (240, 20), (230, 190), (10, 180)])
# Red and green say where in the scan a pixel is.
SCAN = np.dstack([*np.meshgrid(range(WIDTH), range(HEIGHT)), np.zeros((HEIGHT, WIDTH))]).astype(np.uint8)
CONTROL = [(x, y) for x in (0, 80, 170, 250) for y in (0, 70, 130, 200)]
DENSE = [(x, y) for x in range(0, 251, 50) for y in range(0, 201, 25)]
V2, V3 = ({"@context": f"http://iiif.io/api/image/{version}/context.json"} for version in (2, 3))
TILED = V2 | {"profile": ["level0.json"], "tiles": [{"width": 128, "scaleFactors": [1, 2]}]}


def turned(x, y):
    return 500000 + 1.6 * x + 1.2 * y, 6800000 + 1.2 * x - 1.6 * y


def upright(x, y):
    return 500000 + 2 * x, 6800000 - 2 * y


def bent(x, y):
    return turned(x + 0.001 * (y - 100) ** 2, y + 0.0004 * x * y)


def tilted(x, y):
    return turned(x / (1 + 0.001 * x), y / (1 + 0.001 * x))


def annotation(server, place=turned, transformation=None, *, control=CONTROL, crs="EPSG:3857", zoom=1, **source):
    to_degrees = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    points = " ".join(f"{x * zoom},{y * zoom}" for x, y in MASK.exterior.coords)
    features = [
        {"properties": {"resourceCoords": [x * zoom, y * zoom]}, "geometry": {"coordinates": to_degrees(*place(x, y))}}
        for x, y in control
    ]
    size = {"width": WIDTH * zoom, "height": HEIGHT * zoom}
    return {
        "type": "Annotation",
        "created": "2025-02-26T18:41:44Z",
        "target": {
            "source": {"id": f"{server.url}/iiif/map", "type": "ImageService2", **size, **source},
            "selector": {"type": "SvgSelector", "value": f'<svg><polygon points="{points}"/></svg>'},
        },
        "body": {"transformation": transformation, "features": features},
    }


@pytest.fixture
def allmaps(make, server):
    def call(document, *arguments, info=TILED, allowed=lambda region, size: True):
        def answer(path, query):
            if path == "/iiif/map/info.json":
                return info | {"width": WIDTH, "height": HEIGHT}
            if not path.startswith("/iiif/map/"):
                return None
            region, size = path.split("/")[3:5]
            left, top, width, height = (0, 0, WIDTH, HEIGHT) if region == "full" else map(int, region.split(","))
            wanted = width if size in ("max", "full") else int(size.split(",")[0])
            cut = Image.fromarray(SCAN[top : top + height, left : left + width])
            return png(np.array(cut.resize((wanted, height * wanted // width)))) if allowed(region, size) else 400

        server.answer = answer
        Path("map.json").write_text(json.dumps(document))
        return make("allmaps", "map.json", *arguments)

    return call


def assert_placed(place, crs="EPSG:3857", within=1):
    (row,) = listed()
    for x, y in (30, 30), (127, 129), (215, 45), (200, 170):
        assert colour_at([row], *place(x + 0.5, y + 0.5), crs)[:2] == pytest.approx([x, y], abs=within)
    outline = shapely.transform(MASK.segmentize(2), place, interleaved=False)
    assert shapely.from_wkt(row["neatline"]).hausdorff_distance(outline) < 2 * within


@pytest.mark.parametrize(
    ("place", "transformation", "control"),
    [
        (turned, None, CONTROL),
        (turned, {"type": "helmert"}, CONTROL[::15]),
        (bent, {"type": "polynomial", "options": {"order": 2}}, CONTROL),
        (bent, {"type": "polynomial", "options": {"order": 3}}, CONTROL),
        (bent, {"type": "thinPlateSpline"}, DENSE),
        (bent, {"type": "thin-plate-spline"}, DENSE),
        (bent, "linear", DENSE),
        (bent, "polynomial2", CONTROL),
        (upright, "straight", CONTROL[::15]),
        (tilted, {"type": "projective"}, CONTROL),
    ],
)
def test_the_named_transformation_places_pixels_and_mask(allmaps, server, place, transformation, control):
    assert allmaps(annotation(server, place, transformation, control=control), "--year", 1900) == (0, "")
    assert_placed(place)


def test_a_straight_map_is_not_turned(allmaps, server):
    assert allmaps(annotation(server, turned, {"type": "straight"}), "--year", 1900) == (0, "")
    east, north = turned(125, 100)
    assert_placed(lambda x, y: (east + 2 * (x - 125), north - 2 * (y - 100)))


def test_order_one_stays_straight_whatever_the_points_say(allmaps, server):
    assert allmaps(annotation(server, bent, {"type": "polynomial", "options": {"order": 1}}), "--year", 1900)[0] == 0
    assert len(shapely.from_wkt(listed()[0]["neatline"]).exterior.coords) == 5


def test_the_fit_is_made_in_the_maps_own_crs(allmaps, server):
    document = annotation(server, crs="EPSG:32632", zoom=2)
    document["body"]["resourceCrs"] = {"definition": "+proj=utm +zone=32 +datum=WGS84"}
    assert allmaps(document, "--year", 1900)[0] == 0
    assert_placed(turned, "EPSG:32632")


@pytest.mark.parametrize(
    ("info", "allowed"),
    [
        (TILED, lambda region, size: size in ("128,", "122,")),
        (TILED | V3, lambda region, size: size == region.split(",", 2)[2]),
        (V2 | {"profile": ["level1", {"maxWidth": 90}]}, lambda region, size: int(size[:-1]) <= 90),
        (V3 | {"profile": "level1", "maxArea": 6400}, lambda region, size: np.prod(json.loads(f"[{size}]")) <= 6400),
        (V3 | {"profile": "level0"}, lambda *request: request == ("full", "max")),
        (V3 | {"tiles": [{"width": 128, "scaleFactors": [2]}]}, lambda *request: request == ("full", "125,100")),
    ],
)
def test_a_server_is_asked_only_for_what_it_offers(allmaps, server, info, allowed):
    assert allmaps(annotation(server), "--year", 1900, info=info, allowed=allowed) == (0, "")
    assert_placed(turned, within=2)


def test_the_early_draft_is_read(allmaps, server):
    draft = json.loads(json.dumps(annotation(server)).replace("resourceCoords", "pixelCoords"))
    service = draft["target"]["source"]["id"]
    draft["target"] |= {
        "source": f"{service}/full/full/0/default.jpg",
        "service": [{"@id": service, "type": "ImageService2"}],
    }
    assert allmaps({"type": "AnnotationPage", "items": [draft]}, "--year", 1900)[0] == 0
    assert_placed(turned)


def test_a_canvas_takes_its_image_and_year_from_its_manifest(allmaps, server):
    image = {"type": "Image", "service": [{"id": f"{server.url}/iiif/map", "type": "ImageService3"}]}
    canvas = {"id": "c1", "type": "Canvas", "width": WIDTH, "height": HEIGHT, "items": [{"items": [{"body": image}]}]}
    fields = [
        {"label": {"en": [name]}, "value": {"en": [value]}}
        for name, value in (("Date scanned", "2019"), ("Date", "1884"))
    ]
    manifest = server.files["/manifest"] = {"type": "Manifest", "metadata": fields, "items": [canvas]}
    document = annotation(server, id="c1", type="Canvas", partOf=[{"id": f"{server.url}/manifest", "type": "Manifest"}])
    embedded = manifest | {
        "items": [canvas | {"annotations": [{"items": [annotation(server, id="c1", type="Canvas")]}]}]
    }
    for given in (document, embedded):
        assert allmaps(given) == (0, "") and listed()[0]["year"] == "1884"
        assert_placed(turned)


@pytest.mark.parametrize(
    ("fields", "more", "years"),
    [
        ({"Published (digital)": "2012", "Date issued": "[ca. 2013?] ", "Published": 1723}, {}, (1723, 1723)),
        ({"Date": "1884", "Published": "1886"}, {"navDate": "2016-01-01T00:00:00Z"}, (1884, 1884)),
        ({"Date": "1896/97"}, {}, (1896, 1897)),
        ({"Date": "2005"}, {}, (2005, 2005)),
        ({"Date issued": "2013"}, {"label": "Jersey, 1723"}, None),
        ({"Date": "1998", "Published": "1990"}, {}, None),
        ({"Date": "before 1919"}, {}, None),
    ],
)
def test_the_date_of_the_scan_is_not_the_maps(allmaps, server, fields, more, years):
    metadata = [{"label": label, "value": value} for label, value in fields.items()]
    server.files["/manifest"] = {"@type": "sc:Manifest", "metadata": metadata, **more}
    status, said = allmaps(annotation(server, partOf=[{"id": f"{server.url}/manifest", "type": "Manifest"}]))
    if years:
        assert [(row.year_from, row.year) for row in read_rows(Path("catalogue.csv"))] == [years]
    else:
        assert status == 2 and "--year" in said


def test_the_day_of_annotating_is_not_the_maps_year(allmaps, server):
    status, said = allmaps(annotation(server))
    assert status == 2 and "--year" in said and not server.log
    assert allmaps(annotation(server, label={"none": ["=Sheet 1701 (1899)"]}))[0] == 0
    assert listed()[0]["year"] == "1899" and listed()[0]["sheet"].startswith("'=Sheet")


def test_maps_fail_alone_and_a_repeat_fetches_only_what_is_missing(allmaps, server):
    page = {
        "items": [
            annotation(server, control=CONTROL[:4]),
            annotation(server, id=f"{server.url}/gone"),
            annotation(server),
        ]
    }
    server.faults["/iiif/map/128,128,122,72/122,/0/default.jpg"] = [(429, 0), "cut", 404]
    assert allmaps(page, "--year", 1900)[0] == 1 and not list(Path().rglob("*.tif"))
    server.log.clear()
    status, said = allmaps(page, "--year", 1900)
    assert status == 1 and "map 1: its control points lie on one line" in said and "map 2" in said
    assert len(server.asked("default.jpg")) == 1
    assert_placed(turned)
