"""Write the tables beside the old ones, and switch them all in with one link."""

import json
import shutil
from pathlib import Path
from typing import Any
from uuid import uuid4

import geopandas as gpd

from pipeline.files import replacing
from pipeline.run.folder import FORMAT, PART, RunFolder
from pipeline.tables.geoparquet import write_geoparquet

_PUBLIC = ("buildings", "observations")


def publish(folder: RunFolder, tables: dict[str, gpd.GeoDataFrame], provenance: dict[str, Any]) -> None:
    edition, current = folder.tables / uuid4().hex[:12], folder.tables / "current"
    for name, table in tables.items():
        (edition / name).mkdir(parents=True)
        write_geoparquet(table, edition / name / PART)
    # A layer that this run had no model for stays as an earlier run left it.
    kept = [name for name in folder.published_layers() if not (edition / "layers" / name).exists()]
    for name in kept:
        shutil.copytree(current / "layers" / name, edition / "layers" / name)
        made_by = json.loads((current / "manifest.json").read_bytes())["layers"][name]
        provenance["layers"][name] = made_by | {"from_earlier_run": True}
    (edition / "manifest.json").write_text(json.dumps({"mapstrata_format": FORMAT} | provenance, indent=1))
    previous = current.resolve().name
    _link(current, Path(edition.name))
    for name in _PUBLIC:
        _link(folder.path / name, current.relative_to(folder.path) / name)
    for name in provenance["layers"]:
        _link(folder.layers / name, ".." / current.relative_to(folder.path) / "layers" / name)
    # The previous edition stays, for readers who are in the middle of it.
    for stale in folder.tables.iterdir():
        if stale.is_dir() and not stale.is_symlink() and stale.name not in (edition.name, previous):
            shutil.rmtree(stale)


def read_ledger(folder: RunFolder) -> gpd.GeoDataFrame | None:
    path = folder.tables / "current" / "ledger"
    return gpd.read_parquet(path) if path.exists() else None


def _link(path: Path, target: Path) -> None:
    if path.is_dir() and not path.is_symlink():  # A copy of the run that followed its links.
        shutil.rmtree(path)
    with replacing(path) as draft:
        draft.symlink_to(target, target_is_directory=True)
