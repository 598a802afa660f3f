"""Bad input, by cause. The command line prints any of these as one line and exits with 2."""

from model_core.errors import BadInput


class BadCatalogue(BadInput):
    pass


class BadScan(BadInput):
    pass


class UnreadableScan(BadScan):
    """The file is damaged or out of reach. In a run it fails alone."""


class BadSettings(BadInput):
    pass


class BadRunFolder(BadInput):
    pass


class Problems(list[BadInput]):
    """Everything that is wrong with a catalogue. `plan` shows them all, and `run` stops at the first."""

    def refuse(self) -> None:
        if len(self) > 1:
            raise type(self[0])(f"{self[0]} `mapstrata plan` lists this and {len(self) - 1:,} more.")
        if self:
            raise self[0]
