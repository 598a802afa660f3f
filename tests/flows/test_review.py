"""`mapstrata review`: the command, its server, and its page in a real Chromium."""

import shutil
import signal
import socket
from contextlib import contextmanager
from urllib.parse import urljoin

import cv2
import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from benchmarks.rig.browser import CHROMIUM, browser_page, reviewing, settle
from flows.review.desk import Desk
from pipeline.corrections.apply import republish
from pipeline.corrections.book import Book
from pipeline.cube.store import NO_SHEET, Cube
from pipeline.errors import BadSettings
from pipeline.review import tiles
from pipeline.review.accuracy import accuracy, wilson
from pipeline.run.folder import RunFolder
from pipeline.synthetic_archive import YEARS
from pipeline.tables.query import query

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / MARKUP, symlinks=True)


@contextmanager
def api(out):
    with reviewing(out) as (server, address):
        origin = {"Origin": urljoin(address, "/").rstrip("/")}
        with httpx.Client(base_url=f"{address}api/", headers=origin, trust_env=False) as client:
            yield server, client


def least_certain_first(out):
    return (
        query(out)
        .assign(least=lambda t: t.filter(like="confidence").min(axis=1))
        .sort_values(["least", "building_id"])["building_id"]
        .tolist()
    )


def rewrite(part, change):
    pq.write_table(change(pq.ParquetFile(part).read()), part)


def test_a_year_shows_the_latest_edition_of_each_place(finished):
    scans, cube = Desk(RunFolder(finished)).shown.scans, Cube(finished / "cube.zarr")
    wrong, borrowed = [], 0
    for tile in scans.mapped.cells(tiles.TILE_PX):
        first, second = (cube.read(year, tile) for year in YEARS[:2])
        own, mapped = second.sheets != NO_SHEET, (first.sheets | second.sheets) != NO_SHEET
        shown = cv2.imdecode(np.frombuffer(scans.jpeg(YEARS[1], tile), np.uint8), cv2.IMREAD_COLOR_RGB)
        wrong += cv2.absdiff(shown, np.where(own[..., None], second.pixels, first.pixels))[mapped].max(axis=1).tolist()
        borrowed += (mapped & ~own).sum()
    assert borrowed > 200**2 and np.quantile(wrong, 0.995) < 50


def test_every_building_is_in_the_tiles_from_near_and_far(finished):
    shown, every = Desk(RunFolder(finished)).shown, query(finished)
    near = [own for tile in shown.scans.mapped.cells(1024) for own in tiles.outlines(shown.index, shown.grid, tile)]
    assert {own["building_id"]: own["first_seen"] for own in near} == dict(every[["building_id", "first_seen"]].values)
    far = b"".join(tiles.dots(shown.index, tile) for tile in shown.scans.mapped.cells(2**16))
    assert sorted(np.frombuffer(far, "<i2").reshape(-1, 7)[:, 5]) == sorted(every["first_seen"])


def test_a_table_without_buildings_can_be_opened(out):
    rewrite(out / "buildings/part-0.parquet", lambda rows: rows[:0])
    desk = Desk(RunFolder(out))
    assert desk.shown.description()["buildings"] == 0 and desk.queue(5) == []
    assert desk.change_audit(lambda audit, shown: audit.draw(shown.population, 5))["current"]["left"] == []


def test_error_bars_are_wilsons_and_allow_for_what_could_not_be_judged():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4) and wilson(0, 20)[0] == pytest.approx(0)
    measured = accuracy(["right"] * 14 + ["misdated"] * 3 + ["not_a_building"] + ["unsure"] * 2)
    assert measured["real"] == {"share": 17 / 18, "low": wilson(17, 20)[0], "high": wilson(19, 20)[1]}
    assert measured["dated"]["share"] == 14 / 18 and accuracy(["unsure"]) == {}


def test_an_audit_judges_the_models_own_rows_and_lasts_until_they_change(out):
    folder, every = RunFolder(out), query(out).set_index("building_id")
    desk = Desk(folder)
    first, second, *_ = desk.change_audit(lambda audit, shown: audit.draw(shown.population, 5))["current"]["left"]
    with pytest.raises(BadSettings, match="not the next"):
        desk.change_audit(lambda audit, _: audit.judge(second, "right"))
    desk.change_audit(lambda audit, _: audit.judge(first, "misdated"))
    desk.correct(first, lambda book: book.accept(first))
    desk.correct(second, lambda book: book.reject(second))
    assert desk.publish()

    desk = Desk(folder)
    audit = desk.change_audit(lambda audit, shown: audit.draw(shown.population, 10**4))["current"]
    assert audit["left"][0] == second and sorted([first, *audit["left"]]) == every.index.tolist()
    assert audit["counts"] == {"misdated": 1}
    assert desk.shown.building(second, corrected=False)["first_seen"] == every.loc[second, "first_seen"]

    rewrite(out / "buildings/part-0.parquet", lambda rows: rows[2:])
    audits = Desk(folder).audits()
    assert audits["current"] is None and audits["earlier"][0]["judged"] == 1


def test_only_its_own_page_can_write_and_it_follows_new_tables(out):
    first, second, third, *_ = least_certain_first(out)
    with api(out) as (server, client):
        assert "default-src 'none'" in client.get("status").headers["content-security-policy"]
        listening = [own.laddr.ip for own in psutil.Process(server.pid).net_connections() if own.status == "LISTEN"]
        assert listening == ["127.0.0.1"]
        body, rebound = {"building_id": first}, f"elsewhere.test:{client.base_url.port}"
        for headers in (
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": ""},
            {"Host": rebound, "Origin": f"http://{rebound}"},
        ):
            assert client.post("reject", json=body, headers=headers).status_code == 403
        assert client.post(client.base_url.join("/guess/api/reject"), json=body).status_code == 403
        for wrong in ({"building_id": 10**6}, {"building_id": "one"}, {"year": 1800}, {"state": "maybe"}):
            assert client.post("mark", json=body | {"year": YEARS[0], "state": "absent"} | wrong).status_code == 400
        assert not (out / "corrections").exists()

        version = client.get("status").json()["version"]
        for rejected in (first, second):  # Twice, so that the tables which it has open are deleted.
            Book(RunFolder(out)).reject(rejected)
            republish(RunFolder(out))
        assert client.get("building", params={"building_id": third}).json()["building_id"] == third
        assert client.get("status").json()["version"] != version
        assert client.get("queue", params={"count": 1}).json() == [third]

        assert client.post("reject", json={"building_id": third}).is_success
        with RunFolder(out).locked():
            server.send_signal(signal.SIGINT)
            assert "it or the next applies them" in server.communicate()[1] and server.returncode == 0


def test_bad_input_is_one_line(mapstrata, out, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = [mapstrata("review", out, "--port", taken.getsockname()[1]), mapstrata("review", tmp_path / "none")]
    shutil.rmtree(out / "tables")
    said.append(mapstrata("review", out))
    for (code, _, error), cause in zip(said, ("another --port", "no run is there", "or missing"), strict=True):
        assert code == 2 and cause in error and error.count("\n") == 1


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium is on PATH")
def test_a_historian_looks_corrects_and_audits_in_chromium(out):
    queue, before = least_certain_first(out), query(out).set_index("building_id")
    old = before[(before["first_seen"] == YEARS[0]) & (before["last_seen"] == YEARS[-1])].drop(
        queue[:3], errors="ignore"
    )
    clicked = int(old.distance(before.union_all().centroid).idxmin())
    (lineage := out / "tables/current/lineage").mkdir(exist_ok=True)
    link = {"parent_id": queue[0], "child_id": clicked, "kind": "merge", "year": YEARS[1]}
    pq.write_table(pa.Table.from_pylist([link]), lineage / "part-0.parquet")
    rewrite(out / "observations/part-0.parquet", lambda rows: rows.set_column(2, "sheet", [[MARKUP] * len(rows)]))
    lost = '{"building_id": 9999, "outline": "POLYGON ((0 0, 9 0, 9 9, 0 0))", "first_seen": 1, "last_seen": 2, '
    (out / "corrections").mkdir()
    (out / "corrections/9999-lost.json").write_text(lost + '"verdict": "rejected"}')

    with reviewing(out) as (server, address), browser_page() as page:
        faults, panel = [], page.locator("#panel")
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith((address, "data:")) or faults.append(sent.url))

        def press(*keys):
            for key in keys:
                settle(page)
                page.keyboard.press(key)
            settle(page)

        def shows(building_id):
            expect(panel.locator("dd").first).to_have_text(str(building_id))

        page.goto(address)
        settle(page)
        expect(page.locator("#title")).to_have_text(MARKUP)
        newest = page.locator("#map").screenshot()
        press("ArrowLeft")
        assert page.inner_text("#year") == str(YEARS[-2]) and page.locator("#map").screenshot() != newest

        x, y = np.array(before.geometry[clicked].representative_point().coords[0]) / 1.25
        at = page.evaluate("async at => (await import('./map.js')).map.latLngToContainerPoint(at)", [y, x])
        page.click("#map", position=at)
        shows(clicked)
        expect(panel.locator(".edition")).to_contain_text([f"sheet {MARKUP}"] * len(YEARS))
        expect(panel).to_contain_text(f"Came fromBuilding {queue[0]} (merge, {YEARS[1]})")
        press("ArrowRight", "x")
        expect(panel.locator("h2")).to_contain_text(f"Demolished between {YEARS[-2]} and {YEARS[-1]}")

        page.click("[data-mode=queue]")
        shows(queue[0])
        press("a", "a", "u")
        shows(queue[1])
        press("r", "s")
        shows(queue[3])
        page.click("#publish")
        expect(page.locator("#notice")).to_have_text("The tables now have your corrections.")
        assert queue[1] not in query(out)["building_id"].to_numpy()
        shows(queue[3])
        press("r")
        page.click("[data-mode=corrections]")
        expect(panel).to_contain_text("4 corrected buildings")
        expect(panel).to_contain_text("Building 9999: rejected")

        page.click("[data-mode=audit]")
        press("3", *"aaadr", "u")
        page.reload()
        settle(page)
        page.click("[data-mode=audit]")
        for words in ("Building 5 of 25", "100%are real buildings", "75%are real and", "never found are not measured"):
            expect(panel).to_contain_text(words)
        assert not faults
        page.close()
        server.terminate()
        assert "Traceback" not in server.communicate()[1] and server.returncode == 0

    after = query(out).set_index("building_id")
    assert set(before.index) - set(after.index) == {queue[1], queue[3]} and after.loc[clicked, "gone_by"] == YEARS[-1]
    assert set(after.index[after["flags"].str.contains("reviewed")]) == {queue[0], clicked}
