"""Train and evaluate on a user's labels. All input is checked before torch is imported."""

import os
import time
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from model_core.card import LAYER_NAME, SEGMENTERS, STARTER, ModelCard, model_folder
from model_core.errors import BadLabels, BadModel
from model_core.examples import Example
from model_core.training.destination import Destination
from model_core.training.split import split_by_place, thinned
from pipeline.errors import BadSettings
from pipeline.files import replacing
from pipeline.labels.dataset import check_labelled
from pipeline.labels.source import Source


def train(
    source: Source,
    out: str | Path,
    *,
    layer: str | None = None,
    segmenter: str | None = None,
    model: str | Path | None = None,
    minutes: float = 10,
    steps: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    started: float | None = None,
) -> ModelCard:
    """Write a model folder, and return its card. `model` is one to start from.

    The budget runs from `started`, a reading of `time.monotonic`, or from now.
    """
    started, start = started or time.monotonic(), model_folder(model) if model else None
    wants_buildings, layer = layer is not None and layer_named(layer) is None, layer_named(layer)
    if start:
        known = ModelCard.read(start)
        if wants_buildings and known.layer:
            raise BadModel(f"{start}: finds {known.layer}, so it cannot learn buildings. Leave out --model or --layer.")
        if layer and not known.layer:
            raise BadModel(f"{start}: finds buildings, so it cannot start a layer. Leave out --model or --layer.")
        if known.layer and segmenter not in (None, known.segmenter):
            raise BadModel(f"{start}: its segmenter is {known.segmenter}. Leave out --model or --segmenter.")
        layer = layer or known.layer
    check_choices(layer, segmenter, minutes)
    destination = Destination(Path(out), overwrite)
    destination.check()
    training, validation = split(source, layer, seed)

    from model_core.reading.zoom import at_measured_scale
    from model_core.training.few_shot import first_card, train_model
    from model_core.training.stint import Budget

    if not layer and ModelCard.read(start or STARTER).reader:
        measured = at_measured_scale([*training, *validation])
        training, validation = measured[: len(training)], measured[len(training) :]
    return train_model(
        first_card(training, layer, start, segmenter),
        training,
        validation,
        start=start,
        destination=destination,
        budget=Budget(minutes=minutes, steps=steps, started=started),
        seed=seed,
        source=source.described(),
    )


def layer_named(name: str | None) -> str | None:
    """Buildings are no layer: their model also tells them apart and links them."""
    return None if name and name.casefold() in ("buildings", "building") else name


def check_choices(layer: str | None, segmenter: str | None, minutes: float) -> None:
    if not 0 < minutes < inf:
        raise BadSettings(f"--minutes: {minutes:g} is no length of time. Give a number above 0.")
    if layer is not None and not LAYER_NAME.fullmatch(layer):
        raise BadSettings(f"--layer: '{layer}' cannot name a folder. Use up to 64 letters, digits, _ and -.")
    if segmenter not in (None, *SEGMENTERS):
        raise BadSettings(f"--segmenter: there is no '{segmenter}'. Choose from {', '.join(SEGMENTERS)}.")
    if not layer and segmenter:
        raise BadSettings(
            f"--segmenter: {segmenter} is a network for layers, not buildings. Give --layer NAME, or leave it out."
        )


def split(source: Source, layer: str | None, seed: int) -> tuple[list[Example], list[Example]]:
    """Training and validation: as the user split them, or else by place."""
    parts, rng = source.read(layer), np.random.default_rng(seed)
    training, validation = ([e for e in parts.get(part, []) if e.known.any()] for part in ("train", "val"))
    check_labelled(source.labels or source.dataset, training, layer)
    if any(example.labels.any() for example in validation):
        return training, thinned(validation, rng)
    try:
        return split_by_place(training, rng)
    except BadLabels as error:
        raise BadLabels(f"{source.labels or source.dataset}: {error}") from None


def evaluate(
    source: Source, model: str | Path = STARTER, *, min_area: int = 0, pictures: str | Path | None = None
) -> dict[str, Any]:
    """A model's scores. Of MapSAM's layout, `test/` is scored, or failing that `val/`."""
    card = ModelCard.read(model := model_folder(model))
    picture = Path(pictures) if pictures else None
    if picture and (picture.suffix.lower() != ".png" or picture.is_dir()):
        raise BadSettings(f"--pictures: {picture} is not the name of a PNG file. Give one that ends in .png.")
    if picture and not os.access(picture.parent, os.W_OK):
        raise BadSettings(f"{picture}: its folder cannot be written. Give another --pictures.")
    if min_area and card.layer:
        raise BadSettings(f"--min-area: leaves out small buildings, and {model} finds {card.layer}. Leave it out.")
    parts = source.read(card.layer)
    part = next(part for part in ("test", "val", "train") if part in parts)
    check_labelled(Path(source.labels or source.dataset, part if len(parts) > 1 else ""), parts[part], card.layer)

    from model_core import evaluation
    from model_core.loading import load
    from model_core.reading.zoom import at_measured_scale

    of_lines = bool(card.layer) and evaluation.are_lines(parts[part])
    examples = at_measured_scale(parts[part]) if card.reader else parts[part]
    scores = evaluation.evaluate(load(model), examples, of_lines=of_lines, speck_px=min_area)
    if picture:
        with replacing(picture) as draft:
            scores.gallery.picture().save(draft)
    speed = {"megapixels_per_second": scores.megapixels / scores.seconds}
    return {"layer": card.layer, "tiles": len(parts[part])} | scores.figures() | speed
