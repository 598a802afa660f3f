"""`mapstrata schedule`, with a real Prefect server, Ray and SAM2."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import geopandas as gpd
import pytest
import requests

from benchmarks.command import MAPSTRATA
from flows.schedule.command import flow_parameters
from model_core.synthetic.series import make_series
from pipeline.errors import WorkFailed
from pipeline.run.folder import STAGES
from pipeline.run.settings import Settings, read_settings
from pipeline.synthetic_archive import YEARS, SyntheticArchive
from tests.conftest import legible
from tests.flows.watched import Command

DAILY = "--cron", "0 3 * * *"
YEARLY = "--cron", "0 3 1 1 *"


@pytest.fixture(autouse=True)
def no_server_configured(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))


@pytest.fixture
def editions(tmp_path):
    """Lists the newest `count` editions of one small sheet, and returns the catalogue."""
    archive = SyntheticArchive(make_series(7, 160, 160, buildings=6, max_shift_px=1, family="plain", restyle=legible))

    def write(count):
        draft = archive.write(tmp_path / "scans", missing=[(year, "A1") for year in YEARS[:-count]])
        return draft.replace(draft.with_name("sheets.csv"))

    return write


def schedule(*arguments, **environment):
    done = subprocess.run(
        [MAPSTRATA, "schedule", *map(str, arguments)], env=os.environ | environment, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def assert_refused(code, message, cause):
    assert (code, len(message.splitlines())) == (2, 1), message
    assert cause in message and "hunter2" not in message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.csv"], "--cron"),
        (["nowhere.csv", *DAILY], "nowhere.csv"),
        (["nowhere.csv", *DAILY, "--timezone", "Zurich"], "Europe/Zurich"),
        (["s3://key:hunter2@bucket/sheets.csv", *DAILY], "in the environment"),
        (["https://maps.example/sheets.csv?signature=hunter2", *DAILY], "in the environment"),
    ],
)
def test_bad_input_is_refused_in_one_line(mapstrata, tmp_path, arguments, cause):
    code, _, error = mapstrata("schedule", *arguments, "--out", tmp_path / "out")
    assert_refused(code, error, cause)


def test_a_cron_that_never_fires_and_a_server_that_is_down_are_refused(editions, tmp_path):
    arguments = editions(1), "--out", tmp_path / "out"
    assert_refused(*schedule(*arguments, "--cron", "0 3 31 2 *"), "names no time")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}/api"
        assert_refused(*schedule(*arguments, *DAILY, PREFECT_API_URL=url), "cannot be reached")
    assert not (tmp_path / "out").exists()


def test_settings_reach_the_flow_whole_and_with_absolute_paths():
    settings = Settings(model=["forest"], chunk=256, bbox=(7, 46, 8, 47), crs="EPSG:2056")
    parameters = flow_parameters("sheets.csv", "s3://bucket/run/", settings)
    assert (parameters["catalogue"], parameters["out"]) == (str(Path.cwd() / "sheets.csv"), "s3://bucket/run")
    absolute = settings.model_copy(update={"model": (Path.cwd() / "forest",)})
    assert read_settings(None, **parameters["settings"]) == absolute


def test_a_held_run_is_skipped_and_a_failure_keeps_its_secrets(monkeypatch, capsys):
    from flows.schedule import flow

    signed = "cannot read https://me:hunter2@maps.example/a.tif?signature=hunter2"
    for kind, outcome in (flow.RunAtWork, "Skipped"), (WorkFailed, "Failed"), (OSError, "Failed"):

        def fail(*_, kind=kind):
            raise kind(signed)

        monkeypatch.setattr(flow, "run_archive", fail)
        state = flow.scheduled_run.fn("sheets.csv", "out")
        assert state.name == outcome and "hunter2" not in state.message + capsys.readouterr().err


@pytest.mark.usefixtures("finished")  # So that the weights are cached.
def test_a_schedule_fires_and_picks_up_a_newly_added_sheet(editions, tmp_path):
    out, catalogue = tmp_path / "out", editions(1)
    command = Command(tmp_path, "schedule", "scans/sheets.csv", "--out", "out", "--cron", "* * * * * */4")

    def log():
        return (tmp_path / "stdout").read_text() + (tmp_path / "stderr").read_text()

    def years():
        return sorted(set(gpd.read_parquet(out / "observations")["year"]))

    try:
        command.watch(until=lambda: re.search("Completed|Failed|Crashed", log()))
        assert "Completed" in log(), log()
        assert years() == [YEARS[-1]]
        editions(2)

        page = re.search(r"http://\S+", log())[0]
        login_file = Path(re.search(r"login is in (.+)", log())[1])
        login = login_file.read_text().strip()
        assert login_file.stat().st_mode & 0o077 == 0 and login.partition(":")[2] not in log()
        assert "<html" in requests.get(page).text
        assert requests.post(f"{page}/api/deployments/filter").status_code == 401
        check_another_schedule_on(f"{page}/api", login, catalogue, tmp_path / "{{ other }} #1")

        command.watch(until=lambda: re.search("2 editions|Failed|Crashed", log()))
        assert years() == list(YEARS[-2:]), log()
        states = [run["state"] for run in post(f"{page}/api/flow_runs/filter", login, sort="EXPECTED_START_TIME_ASC")]
        assert sum(state["type"] in ("PENDING", "RUNNING") for state in states) <= 1
        assert any("concurrency limit" in (state["message"] or "") for state in states)

        runs = post(f"{page}/api/flow_runs/filter", login, sort="EXPECTED_START_TIME_ASC")
        done = next(run for run in runs if run["state_type"] == "COMPLETED")  # A later one may have had nothing to do.
        of_run = {"flow_runs": {"id": {"any_": [done["id"]]}}}
        assert {task["name"].split("-")[0] for task in post(f"{page}/api/task_runs/filter", login, **of_run)} == set(
            STAGES
        )
        shown = {own["type"]: own["data"] for own in post(f"{page}/api/artifacts/filter", login, **of_run)}
        assert shown["progress"] == 100 and "| segment | 1 | 0 | 0 |" in shown["markdown"]

        editions(3)
        seen = len((tmp_path / "stderr").read_text())
        command.watch(until=lambda: "align" in (tmp_path / "stderr").read_text()[seen:])
    finally:
        os.killpg(command.process.pid, signal.SIGINT)  # As a terminal does on Ctrl-C, here during a run.
    assert command.finish()[0] == 130
    assert not login_file.exists()


def post(url, login, **body):
    answer = requests.post(url, json=body, auth=tuple(login.split(":")))
    answer.raise_for_status()
    return answer.json()


def check_another_schedule_on(api, login, catalogue, out):
    """To a second command, the first one's server is a configured one."""
    server = {"PREFECT_API_URL": api, "PREFECT_API_AUTH_STRING": login}
    pooled = catalogue, "--out", out, "--work-pool", "gpus"
    assert_refused(*schedule(*pooled, *YEARLY, **server | {"PREFECT_API_AUTH_STRING": "me:hunter2"}), "the login")
    post(f"{api}/work_pools/", login, name="gpus", type="process")
    for cron in DAILY, YEARLY:
        code, message = schedule(*pooled, *cron, "--timezone", "Europe/Zurich", **server)
        assert code == 0, message
    [deployment] = post(f"{api}/deployments/filter", login, work_pools={"name": {"any_": ["gpus"]}})
    [timetable] = (entry["schedule"] for entry in deployment["schedules"])
    assert (timetable["cron"], timetable["timezone"]) == (YEARLY[1], "Europe/Zurich")
    assert deployment["parameters"]["out"] == str(out)
    assert schedule("--remove", "--out", f"{out}/", **server)[0] == 0
    assert len(post(f"{api}/deployments/filter", login)) == 1
