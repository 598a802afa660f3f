"""The error for work that was rightly asked for and did not succeed."""


class WorkFailed(Exception):
    """The command line prints it as one line and exits with 1."""
