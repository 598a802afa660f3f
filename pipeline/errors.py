"""Bad input, by cause. The command line prints any of these as one line and exits with 2."""

from model_core.errors import BadInput


class BadCatalogue(BadInput):
    pass


class BadScan(BadInput):
    pass


class BadSettings(BadInput):
    pass


class BadRunFolder(BadInput):
    pass
