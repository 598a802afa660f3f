import shlex
from pathlib import Path
from typing import Annotated

import typer

_MARKER = ".demo"
_SEED = 5
_SIDE_PX = 1024
_SHOWN = 8


def demo(
    out: Annotated[Path, typer.Argument(help="The run's folder; the scans go inside it.")] = Path("mapstrata-demo"),
) -> None:
    """Draw a synthetic series of four editions, run it, and ask it a question."""
    from flows.archive_run import run_archive
    from flows.progress import say
    from model_core.synthetic.series import make_series
    from pipeline.errors import BadRunFolder
    from pipeline.run.folder import RunFolder
    from pipeline.run.settings import Settings
    from pipeline.synthetic_archive import CRS, PIXEL_M, YEARS, SyntheticArchive
    from pipeline.tables.export import as_text, listed
    from pipeline.tables.query import query

    folder, scans = RunFolder(out), out / "scans"
    if folder.description() is None:
        folder.describe(crs=CRS, resolution_m=PIXEL_M, sheets=[])
        (out / _MARKER).touch()
    elif not (out / _MARKER).exists():
        raise BadRunFolder(f"{out}: holds a run that is not the demo's. Give a new or empty folder.")
    say("Drawing a synthetic series: 4 editions of 4 sheets, one sheet missing")
    archive = SyntheticArchive(make_series(_SEED, _SIDE_PX, _SIDE_PX, buildings=180, max_shift_px=5, family="engraved"))
    catalogue = archive.write(scans, across=2, missing=[(YEARS[1], "B2")])

    def show(summary: str) -> None:
        found = query(out, built_between=(YEARS[1], YEARS[2]))
        print(f"$ mapstrata query {shlex.quote(str(out))} --built-between {YEARS[1]} {YEARS[2]}")
        print(as_text(listed(shown := found.head(_SHOWN)), "table"), end="")
        print(f"({len(shown)} of {len(found)} rows)\n\n{summary}")

    run_archive(str(catalogue), str(out), Settings(chunk=512), show)
