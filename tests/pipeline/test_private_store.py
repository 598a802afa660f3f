"""Stores that are not AWS: behind a profile and a private CA, or with their own ways of conditional writing."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from rasterio.env import get_gdal_config
from rasterio.windows import Window

from pipeline.errors import BadRunFolder, StoreFailed, UnreadableScan
from pipeline.scans.pixels import open_scan, scan_pixels
from pipeline.storage import lease
from pipeline.storage.location import LockHeld, locate
from tests.pipeline.sources.services import geotiff, noise

BOUNDS = 2600000, 1200000, 2601000, 1201000
SCAN = geotiff(BOUNDS, "EPSG:2056")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("private"), Path(__file__).with_name("private_store.py")
    (folder / "maps").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", program], cwd=folder, **pipes) as server:
        yield folder, f"https://127.0.0.1:{int(server.stdout.readline())}"


@pytest.fixture(autouse=True)
def private(running, tmp_path, monkeypatch):
    """A store that only the profile `private` knows. Its keys come from a program, and are about to expire."""
    folder, url = running
    monkeypatch.chdir(folder)
    Path("signatures").write_text("")
    Path("matches").write_text("unquoted")
    Path("maps/lock").unlink(missing_ok=True)
    issue_keys("first-token")
    (config := tmp_path / "config").write_text(
        "[profile private]\nregion = hill-1\nca_bundle = ca.pem\n"
        f"credential_process = cat keys.json\nendpoint_url = {url}\n"
    )
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    files = {"AWS_CONFIG_FILE": config, "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "none"}
    # Should a client miss the profile, its request ends at this server too.
    contained = {"AWS_EC2_METADATA_DISABLED": "true", "https_proxy": url, "HTTPS_PROXY": url}
    contained |= {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    for name, value in (files | contained | {"AWS_PROFILE": "private"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(lease, "BEAT_S", 0.1)
    monkeypatch.setattr(lease, "DEAD_S", 1.0)
    return config


def issue_keys(token):
    soon = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    keys = {"AccessKeyId": "own-key", "SecretAccessKey": "own-secret", "SessionToken": token, "Expiration": soon}
    Path("keys.json").write_text(json.dumps(keys | {"Version": 1}))


def signatures():
    return Path("signatures").read_text().splitlines()


@pytest.mark.parametrize("form", ["profile", "services", "AWS_CA_BUNDLE", "SSL_CERT_FILE", "GDAL_CURL_CA_BUNDLE"])
def test_scans_and_runs_find_the_same_endpoint_keys_and_ca(private, monkeypatch, form):
    config = private.read_text()
    if form == "services":
        config = config.replace("endpoint_url", "services = own\n[services own]\ns3 =\n  endpoint_url")
    elif form != "profile":
        config = config.replace("ca_bundle", "unused")
        for name in ("CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "GDAL_CURL_CA_BUNDLE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(form, "ca.pem")
    private.write_text(config)
    locate(address := f"s3://maps/{form}.tif").write(SCAN)
    assert locate(address).read() == SCAN
    with open_scan(address) as scan:
        assert (scan.read().transpose(1, 2, 0) == noise(0)).all()
    assert all("own-key/" in own and "/hill-1/" in own and "first-token" in own for own in signatures())
    assert get_gdal_config("AWS_SECRET_ACCESS_KEY") is None


def test_a_scan_that_is_kept_open_gets_renewed_keys():
    Path("maps/large.tif").write_bytes(geotiff(BOUNDS, "EPSG:2056", size=512))
    scan_pixels("s3://maps/large.tif", "a").read(Window(0, 0, 8, 8))
    issue_keys("second-token")
    Path("signatures").write_text("")
    pixels, _ = scan_pixels("s3://maps/large.tif", "a").read(Window(0, 500, 8, 8))
    assert (pixels == noise(0, 512)[500:508, :8]).all()
    assert signatures() and all("second-token" in own for own in signatures())


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [("AWS_PROFILE", "typo", "typo"), ("AWS_CA_BUNDLE", "gone.pem", "gone.pem"), ("AWS_ENDPOINT_URL", "x", "address")],
)
def test_bad_settings_are_named_alike_and_nothing_is_asked(monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    with pytest.raises(StoreFailed, match=cause):
        locate("s3://maps/a.tif").read()
    with pytest.raises(UnreadableScan, match=cause), open_scan("s3://maps/a.tif"):
        pass
    assert not signatures()


def test_a_store_that_wants_its_etag_unquoted_has_its_lock_taken_over_and_renewed():
    Path("maps/lock").write_text("a run that was killed")
    with locate("s3://maps/lock").locked() as is_safe:
        with pytest.raises(LockHeld), locate("s3://maps/lock").locked():  # Only a renewed lock turns this away.
            pass
        assert is_safe()
    assert not Path("maps/lock").exists()


@pytest.mark.parametrize(
    ("matches", "is_left", "cause"),
    [("never", False, "refuses"), ("never", True, "refuses"), ("always", False, "ignores")],
)
def test_a_store_without_if_match_is_refused_before_any_work(matches, is_left, cause):
    Path("matches").write_text(matches)
    if is_left:
        Path("maps/lock").write_text("a run that was killed")
    with pytest.raises(BadRunFolder, match=f"{cause} conditional writes"), locate("s3://maps/lock").locked():
        pass
    assert Path("maps/lock").exists() == is_left


def test_a_lock_whose_renewals_are_refused_is_not_safe():
    with locate("s3://maps/lock").locked() as is_safe:
        Path("next").write_text("never")
        Path("next").replace("matches")
        time.sleep(lease.DEAD_S * 0.7)
        assert not is_safe()
