"""A URL may hold a password or a signature. Neither may reach a name, a message or a stored file."""

import os
import re


def without_secrets(text: str) -> str:
    """The text, with the user part and the query cut from every URL in it."""
    return re.sub(r"(://[^?\n]*)\?\S*", r"\1", re.sub(r"(?<=://)[^/\s]*@", "", text))


def public(location: str) -> str:
    """A path or a URL as it may be shown and stored."""
    return without_secrets(location.partition("?")[0]) if "://" in location else location


def redacted(message: str) -> str:
    """A message that came from a library or a server, with no secret of a URL or of the environment left in it."""
    for name, value in os.environ.items():
        if len(value) >= 8 and re.search(r"SECRET|PASSWORD|TOKEN$|_KEY(_ID)?$|AUTH_STRING", name):
            message = message.replace(value, "***")
    return without_secrets(message)
