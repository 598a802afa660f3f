import numpy as np
import pytest

from pipeline.sources.downloads import DownloadFailed, Downloads
from pipeline.sources.images import fetch_geotiff
from tests.pipeline.sources.services import geotiff

SCAN = geotiff((7, 46, 8, 47), "EPSG:4326", size=300)


@pytest.fixture
def downloads(server, tmp_path):
    server.files["/a.tif"] = SCAN
    return Downloads(tmp_path / "scans", 1e6)


def test_passing_faults_are_retried_and_the_file_is_cached(server, downloads, monkeypatch):
    monkeypatch.setattr("pipeline.sources.downloads.TIMEOUTS_S", (1, 0.3))
    server.faults["/a.tif"] = [(503, "soon"), "drop", "hang", (429, 1)]
    path = fetch_geotiff(downloads, f"{server.url}/a.tif?signature=monday")
    assert path.read_bytes() == SCAN
    assert server.log[4]["at"] - server.log[3]["at"] >= 1
    assert fetch_geotiff(downloads, f"{server.url}/a.tif?signature=tuesday") == path
    assert len(server.log) == 5


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_cut_download_goes_on_where_it_stopped(server, downloads, honours_range):
    server.faults["/a.tif"], server.honours_range = ["cut", "cut"], honours_range
    assert fetch_geotiff(downloads, f"{server.url}/a.tif").read_bytes() == SCAN
    assert int(server.log[1]["range"][6:-1]) > len(SCAN) / 3


@pytest.mark.parametrize("later", [SCAN, geotiff((7, 46, 8, 47), "EPSG:4326", seed=1, size=300)], ids=["same", "new"])
def test_a_later_command_resumes_a_part_only_of_the_same_version(server, downloads, later):
    server.faults["/a.tif"] = ["cut", 403]
    with pytest.raises(DownloadFailed, match="403"):
        fetch_geotiff(downloads, f"{server.url}/a.tif")
    assert not list(downloads.folder.glob("*.tif"))
    server.files["/a.tif"] = later
    assert fetch_geotiff(Downloads(downloads.folder, 1e6), f"{server.url}/a.tif").read_bytes() == later
    assert server.log[-1]["range"]


@pytest.mark.parametrize("fault", ["cut unannounced", b"<html>Please log in</html>"])
def test_what_is_not_a_whole_geotiff_is_never_kept(server, downloads, fault):
    server.faults["/a.tif"] = [fault]
    with pytest.raises(DownloadFailed, match="not a whole GeoTIFF"):
        fetch_geotiff(downloads, f"{server.url}/a.tif")
    assert fetch_geotiff(downloads, f"{server.url}/a.tif").read_bytes() == SCAN


def test_requests_keep_to_the_rate(server, tmp_path):
    server.files["/a"], paced = b"a", Downloads(tmp_path, 20)
    for _ in range(6):
        paced.read(f"{server.url}/a")
    assert np.ptp([request["at"] for request in server.log]) > 0.22


@pytest.mark.parametrize(("fault", "requests"), [(500, 40), ("drop", 40), ((429, 3600), 1)])
def test_a_host_that_keeps_failing_is_left_alone_and_no_secret_is_told(server, downloads, fault, requests):
    server.faults["/a b.tif"] = [fault] * 100
    for _ in range(20):
        with pytest.raises(DownloadFailed) as failed:
            fetch_geotiff(downloads, f"{server.url}/a b.tif?key=it's hush".replace("//", "//me:hush@"))
        assert "hush" not in str(failed.value)
    assert len(server.log) == requests


def test_a_name_from_a_server_stays_in_the_folder(server, downloads):
    server.answer = lambda path, query: SCAN
    for name in ("..%2F..%2Fescape.tif", "..%5C..%5Cescape.tif", "x" * 400, "get?id=1", "get?id=2"):
        assert fetch_geotiff(downloads, f"{server.url}/{name}").parent == downloads.folder
    assert len(list(downloads.folder.glob("*.tif"))) == 5
