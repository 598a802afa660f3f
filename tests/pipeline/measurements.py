"""Chunk results that are made by hand."""

from model_core.measurements import ABSENT, CHANGED, FINDINGS, HIDDEN, RESIZED, SAME, certain

LETTERS = {"-": ABSENT, "x": CHANGED, "?": HIDDEN, "E": RESIZED}


def measured(letter="P", geometry=None, **others):
    """Any other letter shows the building."""
    findings = 0.999 * certain(LETTERS.get(letter, SAME)) + 0.0002
    row = {"confidence": 1.0, "partial": False, "side_m": 14.0, "is_own": True, "score": 1.0, "geometry": geometry}
    return row | dict(zip(FINDINGS, findings, strict=True)) | {"reason": "tint" if letter == "?" else None} | others
