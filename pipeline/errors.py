"""Errors by cause. The command line prints each as one line, and exits with 2 for bad input and 1 for failed work."""

from model_core.errors import BadInput


class BadCatalogue(BadInput):
    pass


class BadScan(BadInput):
    pass


class UnreadableScan(BadScan):
    """The file is damaged or out of reach. In a run it fails alone."""


class NotGeoreferenced(BadScan):
    pass


class BadSettings(BadInput):
    pass


class BadRegister(BadInput):
    pass


class BadVectors(BadInput):
    pass


class BadRunFolder(BadInput):
    pass


class RunAtWork(BadRunFolder):
    pass


class WorkFailed(Exception):
    """Work that was rightly asked for did not succeed. Repeating the command retries it."""


class DamagedCube(WorkFailed):
    pass


class DamagedFile(WorkFailed):
    pass


class StoreFailed(WorkFailed):
    pass


class DiskFull(StoreFailed):
    """No unit is to blame, so the run stops."""


class Problems(list[BadInput]):
    """Everything that is wrong with a catalogue. `plan` shows them all, and `run` stops at the first."""

    def refuse(self) -> None:
        if len(self) > 1:
            raise type(self[0])(f"{self[0]} `mapstrata plan` lists this and {len(self) - 1:,} more.")
        if self:
            raise self[0]
