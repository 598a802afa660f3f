"""From samples and vectors to a model folder: make pairs, then train on them as on any labels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from model_core.adaptation.contact_sheet import contact_sheet
from model_core.adaptation.material import TRANSLATORS, Material, Pair
from model_core.adaptation.overlay import overlaid
from model_core.adaptation.printing import printed_buildings, printed_layer
from model_core.adaptation.translation import ENOUGH_STEPS, translated
from model_core.card import PAIRS_FILE, SEGMENTERS, ModelCard
from model_core.training.destination import Destination
from model_core.training.few_shot import described, key_of, new_card, trained, with_recipe
from model_core.training.scale import narrow_px
from model_core.training.split import split_by_place
from model_core.training.stint import Budget, Progress

_FIRST_SHARE = 0.5  # Of the minutes, for a method that trains a network of its own.
_CLEANING_PX = 5
_PRINTED_CONFIDENCE = 0.8  # With the doubtful cases painted out, a model grows too sure of dots and blots.


def adapt_model(
    material: Material,
    *,
    layer: str | None,
    method: str,
    segmenter: str | None,
    keep: bool,
    destination: Destination,
    budget: Budget,
    seed: int,
    source: dict[str, Any],
) -> ModelCard:
    today, sheets = ([s.example(material.scale, bool(layer)) for s in own] for own in (material.today, material.sheets))
    card = new_card(today, material.scale, layer, segmenter)
    if layer:  # The paper's disc, unless that would wipe out the features.
        card = replace(card, cleaning_px=min(_CLEANING_PX, int(narrow_px(today, material.scale) / 4) * 2 + 1))
    elif method == "print":
        card = replace(card, min_confidence=_PRINTED_CONFIDENCE)
    data = source | {"method": method, "keep": keep, "vectors_seen": described(today), "sheets": described(sheets)}
    with destination.claimed(key_of(card := with_recipe(card, None, seed, data), budget)) as folder:
        (first := folder / "pairs").mkdir(exist_ok=True)
        spent = Progress.read(first).seconds * (not Progress.read(folder).seconds)  # Before an interruption.
        torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        pairs = _pairs(material, card, rng, first, replace(budget, minutes=_FIRST_SHARE * budget.minutes))
        training, validation = split_by_place([pair.example for pair in pairs], np.random.default_rng(seed))
        start = first if method == "overlay" and card.segmenter == SEGMENTERS[0] else None
        best, card = trained(card, training, validation, start, folder, replace(budget, started=budget.started - spent))
        if method in TRANSLATORS:
            steps = Progress.read(first).step
            card.training["translator"] = {"steps": steps, "long_enough": steps >= ENOUGH_STEPS}
        contact_sheet(pairs, rng).save(best / PAIRS_FILE)
        destination.publish(best, card)
    return card


def _pairs(material: Material, card: ModelCard, rng: Generator, folder: Path, budget: Budget) -> list[Pair]:
    method, layer = card.training["data"]["method"], bool(card.layer)
    if method == "print":
        return (printed_layer if layer else printed_buildings)(material, rng)
    if method == "overlay":
        return overlaid(material, card, rng, folder, budget)
    pairs = [Pair(sample.image, sample.example(material.scale, layer)) for sample in material.today]
    if method == "none":
        return pairs
    made = translated(material, method, card.training["data"]["keep"], layer, rng, folder, budget)
    # The model is to read the contemporary edition too.
    return made + (pairs[: max(len(made) // 4, 1)] if material.contemporary else [])
