import json

import typer

from flows.cli.options import JsonOption, RunArgument
from flows.progress import some
from pipeline.run.folder import RunFolder


def status(out: RunArgument, as_json: JsonOption = False) -> None:
    """Show what is done, failed and left. Exits with 1 unless the run is complete."""
    from pipeline.run.damage import checked_status

    state = checked_status(RunFolder(out))
    if as_json:
        print(json.dumps(state))
    else:
        print(f"{'stage':<10}{'done':>8}{'failed':>8}{'left':>8}")
        for stage, counts in state["stages"].items():
            print(f"{stage:<10}{counts['done']:>8}{counts['failed']:>8}{counts['left']:>8}")
        for error in state["errors"]:
            print(f"{error['stage']}, {error['unit']}: {error['error']}")
        if state["damaged"]:
            print(f"Damaged or missing: {some(state['damaged'])}")
        print("Complete." if state["complete"] else "Not complete. If no run is at work, repeat its command to go on.")
    raise typer.Exit(0 if state["complete"] else 1)
