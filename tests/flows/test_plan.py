import json
import resource
import subprocess

import numpy as np
import pytest

from benchmarks.command import MAPSTRATA
from pipeline.run.folder import RunFolder
from pipeline.synthetic_archive import YEARS, write_scan
from tests.conftest import MISSING

VRT = """<VRTDataset rasterXSize="{0}" rasterYSize="{0}"><SRS>EPSG:2056</SRS>
<GeoTransform>2600000,0.1,0,1200000,0,-0.1</GeoTransform><VRTRasterBand dataType="Byte" band="1"/></VRTDataset>"""


def test_the_plan_shows_years_gaps_and_what_the_run_then_takes(mapstrata, catalogue, finished):
    code, printed, _ = mapstrata("plan", catalogue, "--json")
    plan = json.loads(printed)
    assert (code, plan["sheets"], plan["problems"]) == (0, 15, [])
    assert [(row["year"], row["sheets"]) for row in plan["years"]] == [(y, 4 - (y == MISSING[0])) for y in YEARS]
    assert plan["gaps"]["missing"] == [{"year": MISSING[0], "sheet": MISSING[1]}]
    assert plan["chunks"] == RunFolder(finished).status()["stages"]["segment"]["done"]
    stored = sum(path.stat().st_size for path in (finished / "cube.zarr").rglob("*") if path.is_file())
    assert 0.5 < plan["disk_bytes"] / stored < 2
    assert f"no sheet for {MISSING[1]} in {MISSING[0]}" in mapstrata("plan", catalogue)[1]


def test_the_plan_lists_every_problem_at_once(mapstrata, tmp_path):
    write_scan(tmp_path / "a.tif", np.random.default_rng(0).integers(0, 255, (600, 600, 3), np.uint8))
    (tmp_path / "headless.tif").write_text("text")
    (tmp_path / "header-only.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:2000])
    rows = "a.tif,1900", "b.tif,19x0", "gone.tif,1910", "headless.tif,1920", "c.tif,1930,5", "header-only.tif,1940"
    (tmp_path / "c.csv").write_text("\n".join(["path,year", *rows]))
    code, printed, error = mapstrata("plan", tmp_path / "c.csv")
    assert code == 2 and "5 problems" in error and "2 sheets of 2 years" in printed
    assert all(
        cause in printed
        for cause in ("line 3", "gone.tif: no such", "headless.tif: not a", "line 6", "header-only.tif: not a")
    )


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["huge.vrt,1900"], "the limits are 1,000,000 a side"),
        ([f"{n}.tif,{1700 + n}" for n in range(301)], "the limit is 300"),
        ((f"{n}.tif,1900" for n in range(250_001)), "more than 250,000 rows"),
    ],
    ids=["size", "years", "rows"],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path, rows, cause):
    (tmp_path / "huge.vrt").write_text(VRT.format(400_000))
    (tmp_path / "c.csv").write_text("\n".join(["path,year", *rows]))
    refused = subprocess.run(
        [MAPSTRATA, "run", tmp_path / "c.csv", "--out", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
        env={"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert refused.returncode == 2 and cause in refused.stderr and not (tmp_path / "out").exists()
