"""Write the tables beside the old ones, and switch them all in at once: by a link, or without links by the manifest."""

import json
from dataclasses import dataclass
from typing import Any

from pipeline.errors import BadRunFolder
from pipeline.files import fingerprint
from pipeline.run.folder import FORMAT, MANIFEST, PART, PUBLIC_TABLES, RunFolder
from pipeline.storage.disk import OnDisk
from pipeline.storage.location import Location
from pipeline.storage.whole import not_whole

PROCESSED = "processed"
PRIVATE_TABLES = ("ledger", PROCESSED)  # They have no public names.


@dataclass(frozen=True)
class Publication:
    """A folder with one set of tables. Once it is current, nothing in it changes."""

    path: Location

    @classmethod
    def current(cls, folder: RunFolder) -> Publication | None:
        return cls(folder.tables / name) if (name := folder.current_tables()) else None

    @classmethod
    def required(cls, folder: RunFolder) -> Publication:
        if not (current := cls.current(folder)):
            raise BadRunFolder(f"{folder.path}: the run has no tables yet. Finish it by repeating its `mapstrata run`.")
        return current

    @classmethod
    def whole(cls, folder: RunFolder, *tables: str) -> Publication:
        """The current one, for reading these tables, or else all."""
        current = cls.required(folder)
        if files := not_whole(current.path, [current.path / MANIFEST]) or current.damaged(folder, *tables):
            raise BadRunFolder(
                f"{files[0]}: damaged or missing. Repeat the run's `mapstrata run` to have it made again."
            )
        return current

    @classmethod
    def following(cls, folder: RunFolder, previous: Publication | None, record: Location) -> Publication:
        """Named by what goes into it, so that an interrupted one is carried on."""
        ledger = [part.name for part in previous.parts("ledger")] if previous else []
        return cls(folder.tables / fingerprint(record.name, previous and previous.path.name, ledger)[:12])

    def parts(self, table: str) -> list[Location]:
        return [self.path / table / name for name in sorted((self.path / table).names()) if PART.fullmatch(name)]

    def damaged(self, folder: RunFolder, *tables: str) -> list[Location]:
        """Of the current one: the files of these tables, or else all its files, that are missing or cut short."""
        manifest, layers = folder.provenance(), [f"layers/{name}" for name in folder.published_layers()]
        listed, files = manifest.get("tables", {}) | manifest.get("private", {}), []
        for table in tables or (*PUBLIC_TABLES, *PRIVATE_TABLES, *layers):
            for own in (table, f"uncorrected/{table}"):
                files += [self.path / own / file.rpartition("/")[2] for file in listed.get(own, ())]
            if table not in listed:  # Earlier releases listed fewer files, or none, and had fewer tables.
                is_needed = table in ("buildings", "observations", "ledger", *layers)
                files += self.parts(table) or self.new_parts(table, 1) * is_needed
        return not_whole(self.path, files if tables else [self.path / MANIFEST, *files])

    def kept_aside(self, table: str) -> Location:
        """The folder for those of its files that corrections have replaced."""
        return self.path / "uncorrected" / table

    def uncorrected(self, table: str) -> list[Location]:
        """Its parts as the model made them."""
        names = (aside := self.kept_aside(table)).names()
        return [aside / part.name if part.name in names else part for part in self.parts(table)]

    def new_parts(self, table: str, count: int) -> list[Location]:
        """Several parts carry the publication's name. A reader who has listed them can then open no newer one."""
        names = [f"part-{n:05}-{self.path.name}" for n in range(count)] if count > 1 else ["part-0"]
        return [self.path / table / f"{name}.parquet" for name in names]


def publish(folder: RunFolder, new: Publication, previous: Publication | None, provenance: dict[str, Any]) -> None:
    layers, earlier = dict(provenance["layers"]), folder.provenance()
    # A layer that this run had no model for stays as an earlier run left it.
    for name in set(folder.published_layers()) - set(layers) if previous else ():
        for part in previous.parts(f"layers/{name}"):  # type: ignore[union-attr]
            part.copy(new.path / f"layers/{name}" / part.name)
        layers[name] = earlier.get("layers", {}).get(name, {}) | {"from_earlier_run": True}
    parts = {table: new.parts(table) for table in (*PUBLIC_TABLES, *(f"layers/{name}" for name in sorted(layers)))}
    private = {table: new.parts(table) for table in (*PRIVATE_TABLES, *(f"uncorrected/{own}" for own in PUBLIC_TABLES))}
    head = {"mapstrata_format": FORMAT, "folder": new.path.name, "number": earlier.get("number", 0) + 1}
    for kind, tables in (("tables", parts), ("private", private)):
        head[kind] = {t: [f"tables/{new.path.name}/{t}/{part.name}" for part in own] for t, own in tables.items()}
    manifest = json.dumps(head | provenance | head | {"layers": layers}, indent=1).encode()
    has_links = isinstance(folder.path, OnDisk) and (folder.path / "tables").can_link()
    for table in parts:
        if previous:
            _carry_over(previous.path / table, (new.path if has_links else folder.path) / table)
        if has_links:  # In a copy that followed its links, the public folder is about to be replaced by one.
            _carry_over(folder.path / table, new.path / table)
    (new.path / MANIFEST).write(manifest)
    if isinstance(folder.path, OnDisk) and has_links:
        (folder.path / "tables/current").link(new.path.name)
        for table in parts:
            (folder.path / table).link("../" * table.count("/") + f"tables/current/{table}")
    else:
        (folder.tables / "current/manifest.json").write(manifest)
        for table, own in parts.items():
            _mirror(own, folder.path / table)
    _keep_spare(folder.spare, new, manifest)
    # The previous tables stay, for readers who are in the middle of them.
    for stale in folder.tables.names() - {"current", new.path.name, previous and previous.path.name}:
        (folder.tables / stale).remove_tree()


def _keep_spare(spare: Location, new: Publication, manifest: bytes) -> None:
    """So that the ids outlast the loss of `tables/`."""
    spare.each(lambda part: part.copy(spare / new.path.name / "ledger" / part.name), new.parts("ledger"))
    (spare / new.path.name / MANIFEST).write(manifest)
    for stale in spare.names() - {new.path.name, "run.json"}:
        (spare / stale).remove_tree()


def _carry_over(old: Location, new: Location) -> None:
    """What a user keeps beside a table, such as a style, lies in the old publication by way of the link."""
    for name in [name for name in old.walk() if not PART.fullmatch(name)]:
        (old / name).copy(new / name)


def _mirror(parts: list[Location], public: Location) -> None:
    """Buckets and some disks have no links, so the files are copied."""
    public.each(lambda part: part.copy(public / part.name), parts)
    stale = filter(PART.fullmatch, public.names() - {part.name for part in parts})
    public.each(lambda name: (public / name).remove(), stale)
