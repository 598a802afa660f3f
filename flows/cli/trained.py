"""What `train` and `adapt` say last: how to use the model, or why not to."""

import shlex
from pathlib import Path

from model_core.card import SEGMENTERS, ModelCard

FEWEST_STEPS = 20  # The first five only warm the learning rate up.


def advice(card: ModelCard, out: Path, catalogue: str, steps: int | None) -> str:
    """`steps` is the flag's value."""
    taken = card.training["steps"]
    more = f"Repeat it with --overwrite and more {'--steps' if taken == steps else '--minutes'}."
    began_trained = (
        card.training["data"].get("method") == "overlay" and card.segmenter == SEGMENTERS[0]
    )  # In its first half.
    if not card.training["kept_step"] and not began_trained:
        return f"Training made validation worse, so the model is as it began. Check the labels. {more}"
    if taken < FEWEST_STEPS:
        return f"Training got only {taken} step{'s' * (taken > 1)}, too few for a model to rely on. {more}"
    return f"Use it with: mapstrata run {shlex.quote(catalogue)} --out OUT --model {shlex.quote(str(out))}"
