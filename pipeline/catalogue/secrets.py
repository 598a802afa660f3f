"""A URL may hold a password or a signature. Neither may reach a name, a message or a stored file."""

import re


def without_secrets(text: str) -> str:
    """The text, with the user part and the query cut from every URL in it."""
    return re.sub(r"(?<=://)(?:[^/\s@]*@)?([^\s?'\"]*)(?:\?[^\s'\"]*)?", r"\1", text)
