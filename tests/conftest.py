from dataclasses import replace

import pytest

from model_core.synthetic.series import make_series
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import YEARS, SyntheticArchive

MISSING = (YEARS[1], "B2")


def legible(style, **changes):
    """Solid black on a sharp scan: tests of the pipeline should not hang on the model's hardest cases."""
    return replace(
        style, **{"building_fill": "solid", "building_ink": "black", "scan_pixel": 1, "odd_share": 0} | changes
    )


@pytest.fixture(scope="session")
def archive():
    return SyntheticArchive(make_series(7, 512, 512, buildings=60, max_shift_px=5, family="plain", restyle=legible))


@pytest.fixture(scope="session")
def catalogue(archive, tmp_path_factory):
    """Four editions of four sheets, with one sheet missing."""
    return archive.write(tmp_path_factory.mktemp("scans"), across=2, missing=[MISSING])


@pytest.fixture(scope="session")
def finished(catalogue, tmp_path_factory):
    """A complete run of the catalogue. Tests that change it must copy it."""
    out = tmp_path_factory.mktemp("finished") / "out"
    run_serially(catalogue, out)
    return out
