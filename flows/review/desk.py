"""The reviewer's desk: the newest tables, and every change that the page can ask for."""

from collections.abc import Callable
from contextlib import suppress
from threading import RLock
from typing import Any

from flows.review.shown import Shown, version_of
from pipeline.corrections.apply import republish
from pipeline.corrections.book import Book
from pipeline.corrections.stored import Correction
from pipeline.errors import BadRunFolder, BadSettings
from pipeline.review.audit import Audit, audit_file, store_audit, stored_audits
from pipeline.review.queue import least_certain
from pipeline.run.folder import RunFolder


class Desk:
    """Changes take turns. Reading waits for none of them, and goes on with the tables that it began with."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.shown, self._turn = folder, Shown(folder), RLock()
        self._history: list[
            tuple[int, Correction | None]
        ] = []  # Each building that was changed, with its correction before.

    def refresh(self) -> Shown:
        """A run that is moving the cube leaves nothing to open, and what is open then stays."""
        with self._turn, suppress(BadRunFolder, FileNotFoundError):
            if version_of(self.folder) != self.shown.version:
                self.shown = Shown(self.folder)
        return self.shown

    def status(self) -> dict[str, Any]:
        with self._turn:
            shown = self.refresh()
            counts = {"corrections": len(shown.book.corrections), "unmatched": len(shown.book.unmatched)}
            return counts | {"version": shown.version, "edits": dict(shown.edits), "undos": len(self._history)}

    def queue(self, count: int) -> list[int]:
        shown = self.shown
        settled = {own for own, correction in shown.book.corrections.copy().items() if correction.verdict}
        return least_certain(shown.index, settled, count)

    def correct(self, building_id: int, change: Callable[[Book], object]) -> None:
        with self._turn:
            shown = self.refresh()
            before = shown.book.corrections.get(building_id)
            change(shown.book)
            self._history.append((building_id, before))
            shown.note_edit(building_id)

    def undo(self) -> int:
        with self._turn:
            if not self._history:
                raise BadSettings("There is nothing to undo.")
            shown, (building_id, before) = self.refresh(), self._history.pop()
            shown.book.restore(building_id, before)
            shown.note_edit(building_id)
            return building_id

    def publish(self) -> bool:
        with self._turn:
            if not (has_changed := republish(self.folder)):
                self.shown.edits.clear()
            return has_changed

    def audits(self) -> dict[str, Any]:
        stored = stored_audits(self.folder)
        own = stored.pop(self.shown.population.digest, None) if stored else None
        earlier = sorted((audit.summary() for audit in stored.values()), key=lambda audit: audit["begun"], reverse=True)
        return {"current": own and own.summary() | {"left": own.left}, "earlier": earlier}

    def change_audit(self, change: Callable[[Audit, Shown], object]) -> dict[str, Any]:
        with self._turn:
            shown = self.refresh()
            digest, size = shown.population.digest, len(shown.population.ids)
            if (audit := stored_audits(self.folder).get(digest)) is None:
                audit = Audit(shown.tables.path.name, (shown.tables.path / "manifest.json").read_json()["model"], size)
            change(audit, shown)
            store_audit(audit_file(self.folder, digest), audit)
            return self.audits()
