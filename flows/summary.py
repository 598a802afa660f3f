"""What a run says at its end."""

from flows.progress import say, some
from pipeline.errors import WorkFailed
from pipeline.run.folder import RunFolder
from pipeline.run.job import Job
from pipeline.storage.location import locate

_EXPLAINED = 20


def summary(job: Job, out: str) -> str:
    """`out` is the folder as the user named it."""
    folder, shown = job.folder, locate(out)
    found = (folder.state / "stitch" / folder.expected()["stitch"][0]).read_json()
    years = found["years"]
    span = f"{len(years)} editions, {years[0]} to {years[-1]}" if len(years) > 1 else f"the edition of {years[0]}"
    lines = [f"{found['buildings']:,} buildings in {span}; {found['demolished']:,} demolished."]
    if kept := found.get("kept"):
        lines.append(f"Outside the box, {kept:,} building{'s' * (kept > 1)} stayed as earlier runs found them.")
    if names := some(found["unaligned"]):
        lines.append(
            f"Could not be aligned: {names}. Where they overlap others, buildings are flagged `unaligned`. "
            "If a sheet's georeferencing is right, write yes in the catalogue's column `aligned`."
        )
    if names := some(found["doubtful"]):
        lines.append(
            f"Most buildings are doubtful on: {names}. Look at the report, and if they are misread, label a few tiles "
            "and use `mapstrata train`."
        )
    if count := found["missing_chunks"]:
        lines.append(f"The tables lack the ground of {count:,} failed chunk{'s' * (count > 1)}: {shown / 'missing'}")
    if (corrections := folder.applied_corrections()).get("digest"):
        lines.append(f"Corrections applied: {len(corrections['matched']):,}")
    if names := some(corrections.get("unmatched", [])):
        lines.append(f"Kept in {shown / 'corrections'}, but their building or edition is no longer there: {names}")
    for name in folder.published_layers():
        earlier = "" if name in job.layers else " (from an earlier run; give its --model to bring it up to date)"
        lines.append(f"Layer: {shown / 'layers' / name}{earlier}")
    return "\n".join(
        [*lines, f"Tables: {shown / 'buildings'} and {shown / 'observations'}", f"Report: {shown / 'report.html'}"]
    )


def refuse_failures(folder: RunFolder) -> None:
    """After a run that went on without the units that failed."""
    failures, causes = folder.status()["errors"], []
    for failure in failures[:_EXPLAINED]:
        unit = "" if failure["unit"] in failure["error"] else f"{failure['unit']}: "
        say(f"{'Left out' if failure['stage'] == 'align' else 'Set aside'}: {unit}{failure['error']}")
    if scans := [failure["unit"] for failure in failures if failure["stage"] == "align"]:
        causes.append(f"could not read {some(scans)}. Ground that only these cover in their year is unknown.")
    if stages := [failure["stage"] for failure in failures if failure["stage"] != "align"]:
        counts = ", ".join(f"{stage} failed for {stages.count(stage):,}" for stage in dict.fromkeys(stages))
        causes.append(f"{counts}; `mapstrata status` lists them.")
    if causes:
        raise WorkFailed(" ".join(causes))
