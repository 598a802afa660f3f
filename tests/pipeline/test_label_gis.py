import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from model_core.errors import BadInput
from pipeline import learning
from pipeline.labels.editions import write_editions
from pipeline.labels.source import Source
from pipeline.synthetic_archive import CRS, NORTH, WEST, YEARS
from tests.conftest import MISSING


def box(left, top, right, bottom):
    """In the archive's pixels."""
    return shapely.box(WEST + 1.25 * left, NORTH - 1.25 * bottom, WEST + 1.25 * right, NORTH - 1.25 * top)


def drawn(shapes, **columns):
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=CRS)


HOUSE, BARN = box(60, 60, 70, 72), box(100, 80, 120, 90)
LABELS = drawn([HOUSE, HOUSE, BARN], Year=[YEARS[0], YEARS[3], YEARS[3]], building_id=["h", "h", "b"])
AREAS = drawn([box(50, 40, 150, 100)])


def save(table, path):
    table.to_parquet(path) if path.suffix == ".parquet" else table.to_file(path)
    return path


def read(run, folder, labels=LABELS, areas=AREAS, layer=None, **flags):
    files = {"labels": save(labels, folder / "l.gpkg"), "areas": save(areas, folder / "a.gpkg")}
    return Source(run, **files, **flags).read(layer)["train"]


@pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized")
@pytest.mark.parametrize(("suffix", "crs"), [(".gpkg", CRS), (".geojson", 4326), (".shp", 3857), (".parquet", CRS)])
def test_every_format_gives_the_same_linked_series_on_the_right_pixels(finished, archive, tmp_path, suffix, crs):
    labels, areas = (save(t.to_crs(crs), tmp_path / f"{n}{suffix}") for n, t in (("l", LABELS), ("a", AREAS)))
    (series,) = Source(finished, labels=labels, areas=areas).read(None)["train"]
    known = series.known[0]
    assert series.known.sum(axis=(1, 2)).tolist() == [6000, 6000] and series.scales[0].dpi == pytest.approx(508)
    assert (series.images[1][known] == archive.editions[3].image[40:100, 50:150].reshape(-1, 3)).all()
    old, new = (labels[known].reshape(60, 100) for labels in series.labels)
    assert (old[20:32, 10:20] == new[25, 15]).all() and np.count_nonzero(old) == 120
    assert new[45, 60] not in (0, new[25, 15]) and np.count_nonzero(new) == 320


def test_one_geopackage_holds_both_and_years_may_be_text_or_dates(finished, tmp_path):
    for years in (["1896 ", "1945.0", "1945"], pd.to_datetime(["1896-01-01", "1945-06-01", "1945-01-01"])):
        LABELS.assign(Year=years).to_file(tmp_path / "all.gpkg", layer="mine")
        AREAS.to_file(tmp_path / "all.gpkg", layer="Areas")
        assert len(Source(finished, labels=tmp_path / "all.gpkg").read(None)["train"][0].images) == 2


@pytest.mark.parametrize("ids", [[1, 2, 3], [1, 2, 1], [1, 1, None]])
def test_row_numbers_and_missing_ids_link_nothing(finished, tmp_path, ids):
    examples = read(finished, tmp_path, LABELS.drop(columns="building_id").assign(id=ids))
    assert [len(e.images) for e in examples] == [1, 1] and examples[0].place == examples[1].place


def test_ground_that_no_sheet_covers_is_not_labelled(finished, tmp_path):
    (example,) = read(
        finished, tmp_path, drawn([box(210, 310, 230, 330)], year=[MISSING[0]]), drawn([box(200, 300, 400, 400)])
    )
    assert 5000 < example.known.sum() < 6200


def test_lines_are_widened_and_a_class_is_picked(finished, tmp_path):
    line = shapely.LineString([box(0, 70, 0, 70).centroid, box(200, 70, 200, 70).centroid])
    labels = drawn([line, BARN], year=YEARS[3], **{"class": ["Road", "forest"]})
    (example,) = read(finished, tmp_path, labels, layer="roads", value="road", buffer=5)
    assert example.labels.sum() == 100 * 8


BOW_TIE = shapely.Polygon(np.array(HOUSE.exterior.coords)[[0, 2, 1, 3]])


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("labels", "areas", "cause"),
    [
        (LABELS.set_crs(None, allow_override=True), AREAS, "l.gpkg: has no CRS"),
        (LABELS.set_crs(4326, allow_override=True), AREAS, "nowhere on Earth"),
        (LABELS.set_geometry([HOUSE, BOW_TIE, BARN], crs=CRS), AREAS, "feature 2 is an invalid polygon: Self-inter"),
        (LABELS.set_geometry([HOUSE, HOUSE, box(9000, 0, 9010, 9)], crs=CRS), AREAS, "feature 3 lies outside"),
        (LABELS.set_geometry(LABELS.boundary), AREAS, "is a line or a point"),
        (LABELS.assign(Year=1900), AREAS, "a year that the run lacks. Give one of 1896, 1904"),
        (LABELS.assign(Year="soon"), AREAS, "'soon' is not a possible year"),
        (LABELS.drop(columns="Year"), AREAS, "has no year"),
        (LABELS.assign(**{"class": list("aab")}), AREAS, "several classes: a, b"),
        (drawn([box(148, 50, 200, 60), BARN], year=YEARS[:2]), AREAS, "leave that unclear"),
        (LABELS.assign(fid=[4, 10, 11]).set_geometry([HOUSE, BOW_TIE, BARN], crs=CRS), AREAS, "feature 10 is an"),
        (LABELS[:0], AREAS, "has no shapes"),
        (LABELS, AREAS.assign(year=YEARS[2]), "no label lies in a labelled area"),
        (
            LABELS,
            drawn([box(50, 40, 150, 100), box(300, 0, 350, 50)]),
            "feature 2 has no year, and the labels in it leave that unclear",
        ),
    ],
)
def test_bad_labels_are_refused_with_their_cause(finished, tmp_path, labels, areas, cause):
    with pytest.raises(BadInput, match=cause):
        read(finished, tmp_path, labels, areas)


def test_labels_without_areas_are_refused(finished, tmp_path):
    with pytest.raises(BadInput, match="does not say which ground was labelled"):
        Source(finished, labels=save(LABELS, tmp_path / "l.gpkg")).read(None)


def test_a_runs_own_observations_are_labels_that_its_model_agrees_with(finished, tmp_path):
    areas = save(drawn([box(10, 10, 245, 500)] * 4, year=YEARS), tmp_path / "a.gpkg")
    figures = learning.evaluate(Source(finished, labels=finished / "observations", areas=areas), min_area=20)
    assert figures["true"] > 10 and figures["f1"] > 0.9 and figures["dating_accuracy"] > 0.85


def test_what_is_drawn_on_the_exported_editions_lands_on_the_same_pixels(finished, tmp_path):
    *maps, template = write_editions(finished, tmp_path / "drawing")
    with pytest.raises(BadInput, match="has no shapes"):
        Source(finished, labels=template).read(None)
    for layer, table in (("areas", AREAS), ("labels", drawn([HOUSE], year=[YEARS[0]]))):
        table.to_file(template, layer=layer, mode="a", promote_to_multi=True)
    (example,) = Source(finished, labels=template).read(None)["train"]
    with rasterio.open(maps[0]) as oldest, rasterio.open(maps[1]) as with_gap:
        shown = oldest.read([1, 2, 3], window=oldest.window(*AREAS.total_bounds))
        assert with_gap.dataset_mask().mean() == pytest.approx(0.75 * 255, rel=0.05)
    assert (example.images[example.known] == shown.reshape(3, -1).T).all()
    with pytest.raises(BadInput, match="already holds"):
        list(write_editions(finished, tmp_path / "drawing"))
