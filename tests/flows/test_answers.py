"""`query` and `date`, on generated tables of many files."""

import csv
import re
import sqlite3
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely

from benchmarks.rig.nation import ingested, write_nation
from benchmarks.rig.results import write_results
from pipeline.register.match import ADDED, date_register
from pipeline.run.workers import InProcess
from pipeline.stitch.stage import stitch
from pipeline.synthetic_archive import CRS, NORTH, WEST, YEARS
from pipeline.tables.count import count
from pipeline.tables.query import query

HALVES = gpd.GeoDataFrame(
    {"name": ["=west", "east", "far"], "buildings": 7},
    geometry=[shapely.box(WEST + left, NORTH - 4000, WEST + left + 2000, NORTH + 99) for left in (-700, 1300, 9000)],
    crs=CRS,
)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    write_results(plan := ingested(write_nation(folder, 1, 1, (2048, 2048), list(YEARS)), folder / "out"), 300)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipeline.stitch.places.MOST_LOAD", 4)
        patch.setattr("pipeline.tables.parts.ROWS_A_PART", 700)
        patch.setattr("pipeline.storage.parquet.ROWS_A_GROUP", 90)
        stitch(plan, InProcess())
    return folder / "out"


@pytest.fixture(scope="module")
def every(out):
    return gpd.read_parquet(out / "buildings").sort_values("building_id", ignore_index=True)


@pytest.mark.parametrize("span", [(1896, 1904), (1900, 1940), (1904, 1904), (1800, 1896), (1940, 2000)])
@pytest.mark.parametrize(
    ("name", "ends"), [("built", ("built_after", "first_seen")), ("gone", ("last_seen", "gone_by"))]
)
def test_certain_means_every_year_of_the_interval_and_possible_means_any(out, every, span, name, ends):
    years = np.arange(1000, 3000)
    start, end = (
        every[column].fillna(fill).to_numpy(int)[:, None] for column, fill in zip(ends, (0, 9999), strict=True)
    )
    could, asked = (start < years) & (years <= end), (span[0] < years) & (years <= span[1])
    found = query(out, **{f"{name}_between": span}, possibly=True) if asked.any() else None
    certain = query(out, **{f"{name}_between": span})["building_id"].tolist()
    assert certain == every.loc[(could <= asked).all(axis=1), "building_id"].tolist()
    if found is not None:
        assert found["building_id"].tolist() == every.loc[(could & asked).any(axis=1), "building_id"].tolist()
        assert found.loc[found["certain"], "building_id"].tolist() == certain


@pytest.mark.parametrize(("year", "edition"), [(1904, 1904), (1920, 1904), (1945, 1945)])
def test_standing_in_gives_that_years_outlines(out, year, edition):
    found = query(out, standing_in=year).set_index("building_id")
    seen = gpd.read_parquet(out / "observations", filters=[("year", "=", edition)]).set_index("building_id")
    assert len(found) > 500 and found.geometry.to_wkb().equals(seen.geometry[found.index].to_wkb())
    assert len(query(out, standing_in=1920, possibly=True)) > len(query(out, standing_in=1920))


def test_a_small_question_reads_few_outlines(out, every, monkeypatch):
    point, read = every.iloc[[40]].representative_point().to_crs(4326).iloc[0], []

    def counting(self, groups, columns=None, real=pq.ParquetFile.read_row_groups, **options):
        read.extend(groups if columns is None else [])
        return real(self, groups, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read_row_groups", counting)
    assert query(out, point=(point.x, point.y))["building_id"].tolist() == [41] and len(read) == 1


def test_polygons_and_confidence_select_and_regions_count_each_building_once(out, every, mapstrata, tmp_path):
    HALVES.to_crs(4326).to_file(regions := tmp_path / "regions.geojson")
    west = every[every.intersects(HALVES.geometry[0]) & (every["confidence"] >= 0.8)]
    assert query(out, within=HALVES.iloc[:1], min_confidence=0.8).equals(west.reset_index(drop=True))
    rows = list(csv.DictReader(mapstrata("query", out, "--regions", regions, "--format", "csv")[1].splitlines()))
    assert [row["name"] for row in rows] == ["'=west", "east", "far"] and rows[2]["mapstrata_buildings"] == ""
    assert [float(row["processed_share"]) for row in rows] == pytest.approx([0.406, 0.393, 0], abs=0.004)
    assert sum(int(row["mapstrata_buildings"]) for row in rows[:2]) == len(every) == count(out)["buildings"].sum()
    built = count(out, "built").set_index("first_seen")["buildings"]
    assert built.to_dict() == every["first_seen"].value_counts().to_dict()
    assert count(out, "gone", regions)["mapstrata_buildings"].sum() == len(every)


@pytest.mark.parametrize("event", ["built", "gone"])
def test_events_are_selected_by_their_own_confidence(out, every, mapstrata, event):
    sure = every.loc[every[f"{event}_confidence"] >= 0.7, "building_id"].tolist()
    printed = mapstrata("query", out, f"--min-{event}-confidence", 0.7, "--format", "csv")[1]
    assert [int(row["building_id"]) for row in csv.DictReader(printed.splitlines())] == sure
    assert 10 < len(sure) < every[f"{event}_confidence"].count()


@pytest.mark.parametrize(
    ("flags", "is_beyond"),
    [("--standing-in 1800", True), ("--built-between 1990 2000", True), ("--standing-in 1900", False)],
)
def test_an_empty_answer_for_years_that_no_map_shows_says_so(out, mapstrata, caplog, flags, is_beyond):
    code, _, error = mapstrata("query", out, "--count", "all", *flags.split())
    assert code == 0 and ("The maps are of 1896 to 1945" in error + caplog.text) == is_beyond


def test_fates_are_selected_and_counted_apart(out, every, mapstrata):
    assert (
        query(out, fate="demolished")["building_id"].tolist() == every.dropna(subset="gone_by")["building_id"].tolist()
    )
    assert count(out, "gone").groupby("fate")["buildings"].sum().to_dict() == every["fate"].value_counts().to_dict()
    code, _, error = mapstrata("query", out, "--fate", "razed")
    assert code == 2 and "demolished" in error


@pytest.mark.parametrize("suffix", ["csv", "json", "geojson", "gpkg", "parquet"])
@pytest.mark.parametrize("flags", ["", "--count built"])
def test_an_empty_result_is_an_empty_table(out, mapstrata, tmp_path, suffix, flags):
    code, _, error = mapstrata("query", out, "--standing-in", 1, *flags.split(), "--to", to := tmp_path / f"a.{suffix}")
    read = {"csv": pd.read_csv, "json": pd.read_json, "parquet": gpd.read_parquet}.get(suffix)
    assert code == 0 and (read(to) if read else gpd.read_file(to, layer=0)).empty, error


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--point 46.95 7.46", "swapped"),
        ("--bbox 46.94 7.45 46.95 7.46 --count all", "swapped"),
        ("--within swapped.gpkg", "swapped"),
        ("--regions swapped.gpkg", "swapped"),
        ("--point -120 -40 --count built", "outside the maps. The processed ground lies within 7.45"),
        ("--regions far.gpkg", "outside the maps"),
        ("--layer forest", "out/layers/forest"),
        ("--layer forest --count all", "out/layers/forest"),
    ],
)
def test_a_place_off_the_maps_or_a_runs_layer_gets_no_answer(out, mapstrata, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    HALVES.geometry.transform(lambda xy: xy[:, ::-1]).to_file("swapped.gpkg")
    HALVES[2:].to_file("far.gpkg")
    code, printed, error = mapstrata("query", out, *flags.split())
    assert (code, printed, error.count("\n")) == (2, "", 1) and cause in error


def test_ground_outside_the_box_or_under_a_failed_chunk_is_unknown_and_not_empty(mapstrata, tmp_path):
    xy = gpd.points_from_xy(WEST + np.array([1, 1290, 2000, 1]), NORTH - np.array([1, 1, 1, 2000]), crs=CRS)
    bare, beside, unasked, failed = ((point.x, point.y) for point in xy.to_crs(4326))
    box = bare[0] - 1, bare[1] - 1, beside[0] - 1e-4, bare[1] + 1
    catalogue = write_nation(tmp_path, 1, 1, (2048, 2048), list(YEARS[:2]))
    write_results(plan := ingested(catalogue, out := tmp_path / "out", bbox=box), 100)
    plan.failed = {n: "" for n, own in plan.chunks[None].items() if plan.job.grid.outline_of(own.core).contains(xy[3])}
    stitch(plan, InProcess())
    assert mapstrata("query", out, "--point", *bare, "--count", "all")[1].split() == ["buildings", "0"]
    for place, cause in ((unasked, "was not processed"), (failed, "its chunk failed")):
        code, _, error = mapstrata("query", out, "--point", *place, "--count", "all")
        assert code == 2 and cause in error
    assert "beyond the processed ground" in mapstrata("query", out, "--bbox", 7, 46, 8, 47)[2]
    dated = date_register(out, gpd.GeoDataFrame(geometry=xy), max_distance=500)
    assert dated["reason"].fillna("").tolist() == ["", "not processed", "not processed", "its chunk failed"]


def test_a_geopackage_has_a_default_style_with_a_colour_for_each_edition(out, mapstrata, tmp_path):
    mapstrata("query", out, "--to", tmp_path / "a.gpkg")
    asked = "select styleQML from layer_styles where useAsDefault and f_table_name = 'buildings' order by update_time"
    style = ElementTree.fromstring(sqlite3.connect(tmp_path / "a.gpkg").execute(asked).fetchone()[0])
    assert [int(own.get("value")) for own in style.iter("category")] == [0, *YEARS[1:]]


def test_the_sql_of_the_docs_gives_what_the_functions_do(out):
    text = (Path(__file__).parents[2] / "docs/answers.md").read_text()
    asked = re.search(r"```sql\n(.*?)```", text, re.S)[1].replace("run/", f"{out}/").split(";")[:-1]
    box = shapely.box(2_601_000, 1_199_000, 2_602_000, 1_200_000)
    expected = [
        query(out, built_between=(1900, 1940)),
        query(out, built_between=(1900, 1940), possibly=True),
        query(out, gone_between=(1900, 1940), min_confidence=0.8),
        query(out).pipe(lambda own: own[own.envelope.intersects(box)]),
        query(out, standing_in=1920),
        count(out, "built"),
    ]
    assert [len(duckdb.sql(question).fetchall()) for question in asked] == list(map(len, expected))


@pytest.fixture(scope="module")
def register(every):
    """Points inside standing buildings, out of order, and one row for each reason to find none."""
    standing, gone = every[every["gone_by"].isna()].iloc[::-40], every[every["gone_by"].notna()]
    lone = next(own for own in gone.geometry if (every.distance(own.centroid) < 11).sum() == 1)
    others = [lone.centroid, shapely.Point(WEST + 1, NORTH - 1), shapely.Point(WEST - 9000, NORTH), None]
    points = gpd.GeoSeries([*standing.representative_point(), *others], crs=CRS)
    rows = pd.DataFrame({"id": [f"{n:05}" for n in range(len(points))], "note": " a;b, ä "})
    rows["year"] = [*(standing["first_seen"] - 1).astype(str), "", "1900", "", "?"]
    return gpd.GeoDataFrame(rows, geometry=points), standing["building_id"].tolist()


def saved(table, form, folder):
    rows, degrees = table.drop(columns="geometry"), table.to_crs(4326).geometry
    plain = rows.assign(lon=degrees.x, lat=degrees.y)
    path, flags = folder / f"register.{form.split()[-1]}", []
    if form == "csv":
        plain.to_csv(path, index=False)
    elif form == "european csv":
        text = rows.assign(Latitude=degrees.y, **{"Longitude (°)": degrees.x}).to_csv(sep=";", decimal=",", index=False)
        path.write_text(f"Register 2020;;\r\n\r\n{text};;;;\n", encoding="utf-8-sig")
    elif form == "projected csv":
        east = table.geometry.x.map("{:,.2f}".format).str.replace(",", "'")
        rows.assign(GKODE=east, GKODN=table.geometry.y).to_csv(path, sep="\t", index=False)
        flags = ["--crs", CRS]
    elif form == "wkt csv":
        rows.assign(WKT=degrees.to_wkt()).to_csv(path, index=False)
    elif form == "xlsx":
        plain.rename(columns={"lon": "X_Coord", "lat": "Y_Coord"}).to_excel(path, index=False, startrow=2, startcol=1)
    elif form == "footprints gpkg":
        table.set_geometry(table.buffer(0.9)).to_crs(3857).to_file(path)
    else:
        table.to_parquet(path)
    return path, flags


@pytest.mark.parametrize(
    "form", ["csv", "european csv", "projected csv", "wkt csv", "xlsx", "footprints gpkg", "parquet"]
)
@pytest.mark.parametrize("to", ["csv", "gpkg", "parquet"])
def test_every_row_comes_back_in_order_with_its_own_cells(out, register, mapstrata, tmp_path, form, to):
    (table, ids), result = register, tmp_path / f"dated.{to}"
    path, flags = saved(table, form, tmp_path)
    code, said, error = mapstrata("date", out, path, "--to", result, "--known", "YEAR", *flags)
    assert code == 0 and f"100.0% of {len(ids)} dated rows" in said and "(median)" in said, error
    if to == "csv":
        dated = pd.read_csv(result, dtype=dict.fromkeys(table.columns, "str"))
    else:
        dated = gpd.read_parquet(result) if to == "parquet" else gpd.read_file(result, layer="register")
    assert dated[["id", "note"]].equals(table[["id", "note"]]) and dated["building_id"][:-4].tolist() == ids
    reasons = ["only a demolished building", "no building within 10 m", "outside the maps", "no coordinates"]
    assert dated["reason"].dropna().tolist() == reasons and (dated["distance_m"][:-4] == 0).all()


def test_an_old_register_matches_the_buildings_of_its_year_and_keeps_its_own_names(out, every):
    gone = every[every["gone_by"] == YEARS[2]]
    dated = date_register(out, gone, standing_in=YEARS[1])
    assert dated["mapstrata_building_id"].tolist() == gone["building_id"].tolist() and dated.iloc[
        :, : gone.shape[1]
    ].equals(gone)
    assert list(date_register(out, gone.iloc[:0, 1:2]))[1:] == ADDED


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("lon,lat\n46.95,7.46", "", "swapped"),
        ("x,y\n1199000,2602000", "--crs EPSG:2056", "swapped"),
        ("x,y\n2602000,1199000", "", "projected, such as 2602000, but it has no CRS. The run's own would fit"),
        ("x,y\n7.46,46.95", "--crs EPSG:2056", "are degrees"),
        ("lon,lat\n7,46,46,95", "", "more cells"),
        ('n,lon,lat\n"Post,7,46\n"Krone",7,46', "", "quote is left open"),
        ('x,y\n"2602,000","1199,000"', "--crs EPSG:2056", "thousands marks"),
        ("lon,lat\n7°27'E,46°57'N", "", "no coordinates"),
        ("a,b\n1,2", "", "--xy"),
        ("lon,lng,lat\n1,2,3", "", "could be lon, lat or lng, lat"),
        ("lon,lat\n7.46,46.95", "--known built", "no column built"),
        ("lon,lat\n7.46,46.95", "--layer houses", "no sheets or layers"),
    ],
)
def test_a_bad_register_gets_one_line_that_names_the_cause(out, mapstrata, tmp_path, text, flags, cause):
    (tmp_path / "r.csv").write_text(text)
    code, _, error = mapstrata("date", out, tmp_path / "r.csv", "--to", tmp_path / "d.csv", *flags.split())
    assert (code, error.count("Error: ")) == (2, 1) and cause in error and not (tmp_path / "d.csv").exists()


def test_a_registers_text_is_not_run_by_a_spreadsheet(out, mapstrata, tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-cmd|x", "-12.5", "+41 31 000", "-"]
    pd.DataFrame({"=name": cells, "lon": 7.46, "lat": 46.94}).to_csv(tmp_path / "r.csv", index=False)
    mapstrata("date", out, tmp_path / "r.csv", "--to", tmp_path / "d.csv")
    assert pd.read_csv(tmp_path / "d.csv")["'=name"].tolist() == [*(f"'{cell}" for cell in cells[:3]), *cells[3:]]


def test_a_footprint_of_another_time_is_not_given_its_neighbours_dates(out, every):
    dated = date_register(out, every.loc[every["gone_by"].notna(), ["geometry"]], max_distance=60)
    assert set(dated["reason"]) == {"only a demolished building"}


@pytest.mark.parametrize("to", ["csv", "gpkg", "parquet", "geojson"])
def test_odd_column_names_keep_their_cells(out, mapstrata, tmp_path, to):
    (tmp_path / "r.csv").write_text('"Bau-\njahr",geometry,Geometry,bbox,fid,,lon,lat\n1,2,3,4,5,6,7.46,46.94,,\n')
    assert mapstrata("date", out, tmp_path / "r.csv", "--to", result := tmp_path / f"d.{to}")[0] == 0
    read = {"csv": pd.read_csv, "parquet": gpd.read_parquet}.get(to, lambda path: gpd.read_file(path, layer=0))
    assert read(result).iloc[0, :6].astype(int).tolist() == [1, 2, 3, 4, 5, 6] and "Bau-\njahr" in read(result)


def test_a_tables_key_and_a_workbooks_zeros_come_back_and_no_layer_is_lost(out, register, mapstrata, tmp_path):
    table = register[0].iloc[:2].assign(EGID=[70, 5])
    table.to_file(tmp_path / "r.gpkg", layer="houses", FID="EGID")
    assert sorted(date_register(out, tmp_path / "r.gpkg")["EGID"]) == [5, 70]
    assert "shapes of its own" in mapstrata("date", out, tmp_path / "r.gpkg", "--xy", "a", "b", "--to", "d.csv")[2]
    assert "would be lost" in mapstrata("query", out, "--to", tmp_path / "r.gpkg")[2]
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        pd.DataFrame({"zip": [123], "lon": 7.46, "lat": 46.94}).to_excel(book, index=False)
        book.book.active["A2"].number_format = "00000"
    assert date_register(out, tmp_path / "r.xlsx")["zip"].tolist() == ["00123"]
