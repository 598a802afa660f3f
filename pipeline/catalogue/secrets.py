"""A URL may hold a password or a signature. Neither may reach a name, a message or a stored file."""

import re


def without_secrets(text: str) -> str:
    """The text, with the user part and the query cut from every URL in it."""
    return re.sub(r"(://[^?\n]*)\?\S*", r"\1", re.sub(r"(?<=://)[^/\s]*@", "", text))


def public(location: str) -> str:
    """A path or a URL as it may be shown and stored."""
    return without_secrets(location.partition("?")[0]) if "://" in location else location
