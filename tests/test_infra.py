"""What can be checked of `infra/` without Docker or Kubernetes."""

import importlib
import inspect
import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer.main
import yaml

from flows.cli import app
from pipeline.run.settings import Settings

ROOT = Path(__file__).parents[1]
INFRA = ROOT / "infra"
FILES = {path.name: yaml.safe_load(path.read_text()) for path in INFRA.rglob("*.yaml")}
SERVICES = FILES["compose.yaml"]["services"]
CLUSTER = FILES["cluster.yaml"]["spec"]
DOCKERFILE = (INFRA / "Dockerfile").read_text()
SECRET = re.compile(r"TOKEN|SECRET|PASSWORD|AUTH_STRING|_KEY")


def words(command):
    """As Compose splits them when no variable is set."""
    return shlex.split(re.sub(r"\$\{\w+:-(.*?)\}", r"\1", command))


def settings_in(node):
    """Every name with its value, whether written as a mapping or in Kubernetes' way."""
    if isinstance(node, dict):
        yield from [(node["name"], node["value"])] if {"name", "value"} <= node.keys() else node.items()
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from settings_in(child)


@pytest.mark.parametrize("line", [SERVICES["scheduler"]["command"], FILES["job.yaml"]["spec"]["entrypoint"]])
def test_the_command_lines_parse(line):
    name, *arguments = words(line)[words(line).index("mapstrata") + 1 :]
    parsed = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    assert str(parsed["out"]).startswith("s3://") and parsed["ray_address"]


def test_schedule_takes_every_flag_of_run_but_the_one_that_loses_sheets():
    commands = typer.main.get_command(app).commands
    run, schedule = ({flag for option in commands[name].params for flag in option.opts} for name in ("run", "schedule"))
    assert run - schedule == {"--drop-sheets"}


def test_secrets_come_from_the_environment_and_have_no_default():
    secrets = [(name, value) for name, value in settings_in(list(FILES.values())) if SECRET.search(name)]
    assert len(secrets) > 5
    assert [name for name, value in secrets if not re.fullmatch(r"\$\{\w+:\?[^}]+\}", value)] == []
    assert not SECRET.search(DOCKERFILE)
    for service in SERVICES.values():
        assert not SECRET.search(str([service.get("command"), service.get("healthcheck")]))


def test_ports_are_published_on_loopback_and_behind_a_login():
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert published == {"s3": ["127.0.0.1:8333:8333"], "prefect": ["127.0.0.1:4200:4200"]}
    assert "PREFECT_SERVER_API_AUTH_STRING" in SERVICES["prefect"]["environment"]
    assert "AWS_SECRET_ACCESS_KEY" in SERVICES["seaweedfs"]["environment"]
    assert [word for word in words(SERVICES["seaweedfs"]["command"]) if "bind" in word] == ["-ip.bind=127.0.0.1"]
    for name in "ray-head", "ray-worker", "scheduler":
        assert "RAY_AUTH_TOKEN" in SERVICES[name]["environment"]
    assert CLUSTER["authOptions"]["mode"] == "token" and CLUSTER["headGroupSpec"]["serviceType"] == "ClusterIP"


def test_the_image_is_not_root_and_its_ray_head_asks_no_metadata_address():
    home = re.search(r"\bHOME=(\S+)", DOCKERFILE)[1]
    assert f"> {home}/ray_bootstrap_config.yaml" in DOCKERFILE
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["1000:1000"]


def test_the_cluster_scales_from_zero_to_what_the_job_asks_with_the_tested_ray():
    [group] = CLUSTER["workerGroupSpecs"]
    job = FILES["job.yaml"]["spec"]
    assert CLUSTER["enableInTreeAutoscaling"] and group["minReplicas"] == 0
    assert job["entrypoint"].endswith(f"--gpus {group['maxReplicas']}")
    assert job["clusterSelector"] == {"ray.io/cluster": FILES["cluster.yaml"]["metadata"]["name"]}
    assert f"ray=={CLUSTER['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()


def test_the_prefect_deployment_calls_the_flow_rightly():
    [deployment] = FILES["prefect.yaml"]["deployments"]
    module, _, name = deployment["entrypoint"].rpartition(".")
    inspect.signature(getattr(importlib.import_module(module), name).fn).bind(**deployment["parameters"])
    Settings.model_validate(deployment["parameters"]["settings"])
    assert deployment["concurrency_limit"] == {"limit": 1, "collision_strategy": "CANCEL_NEW"}


@pytest.mark.parametrize(
    ("changes", "needed"),
    [
        ({}, "^$"),
        ({"python": (3, 14, 2), "machine": "aarch64"}, "^$"),
        ({"system": "Darwin", "machine": "arm64", "macos": "14.0", "libc": ("", "")}, "^$"),
        *(({"python": python}, "Python 3.14") for python in ((3, 13, 9), (3, 14, 1), (3, 15, 0))),
        ({"system": "Darwin", "machine": "arm64", "macos": "13.6.1"}, "macOS 14"),
        ({"system": "Darwin", "macos": "15.1"}, "Apple Silicon"),
        ({"system": "Windows", "machine": "AMD64"}, "WSL"),
        *(({"libc": libc}, "glibc 2.28") for libc in (("glibc", "2.17"), ("", ""))),
    ],
)
def test_a_machine_without_wheels_is_told_what_it_needs(changes, needed):
    usual = {"python": (3, 14, 0), "system": "Linux", "machine": "x86_64", "macos": "", "libc": ("glibc", "2.36")}
    assert re.search(needed, runpy.run_path(str(INFRA / "check_platform.py"))["lack"](**usual | changes))
