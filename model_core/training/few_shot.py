"""From labelled examples to a model folder."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from model_core.card import FORMAT, MAPSAM2, SEGMENTERS, STARTER, ModelCard, model_digest, sha256
from model_core.device import pick_device
from model_core.examples import Example
from model_core.sam.base_weights import BASE_REPOSITORY, fetch_base_weights
from model_core.scale import Scale
from model_core.training.destination import Destination
from model_core.training.layer import LayerTrainee
from model_core.training.reader_tuning import ReaderTrainee
from model_core.training.sam_layer import SamLayerTrainee
from model_core.training.scale import least_area_px, pick_scale, reader_dpi
from model_core.training.session import ModelTrainee, Session
from model_core.training.stint import Budget, Progress
from model_core.training.tracker_tuning import TrackerTrainee

log = logging.getLogger(__name__)
_NAMES_RECORDED = 200


def first_card(examples: Sequence[Example], layer: str | None, start: Path | None, segmenter: str | None) -> ModelCard:
    """A model that is refined keeps its network, and its scale unless it is shipped. The labels choose the rest."""
    if layer and not start:
        return new_card(examples, pick_scale(examples, buildings=False), layer, segmenter)
    start = (start or STARTER).resolve()
    card = replace(ModelCard.read(start), layer=layer, format=FORMAT, training={})
    if layer:
        return replace(card, cleaning_px=0, least_area_px=least_area_px(examples, card))
    if start == STARTER.resolve():
        return replace(card, dpi=reader_dpi(examples))
    if start == MAPSAM2.resolve():
        return replace(card, **asdict(pick_scale(examples, buildings=True)))
    return replace(card, min_confidence=0)


def new_card(examples: Sequence[Example], scale: Scale, layer: str | None, segmenter: str | None) -> ModelCard:
    if not layer:
        return replace(ModelCard.read(STARTER), **asdict(scale), format=FORMAT, training={})
    card = ModelCard(base=BASE_REPOSITORY, layer=layer, **asdict(scale))
    card = replace(card, least_area_px=least_area_px(examples, scale))
    if segmenter == "sam2":
        return replace(card, encoder_blocks=8, lora_rank=4, memory_layers=1)
    segmenter = segmenter or SEGMENTERS[0]
    return replace(card, segmenter=segmenter, large=segmenter != "small" and pick_device().type == "cuda")


def train_model(
    card: ModelCard,
    training: Sequence[Example],
    validation: Sequence[Example],
    *,
    start: Path | None,
    destination: Destination,
    budget: Budget,
    seed: int,
    source: dict[str, Any],
) -> ModelCard:
    """`source` goes into the card, to say where the examples came from."""
    data = source | {"training": described(training), "validation": described(validation)}
    with destination.claimed(key_of(card := with_recipe(card, start, seed, data), budget)) as folder:
        best, card = trained(card, training, validation, start, folder, budget)
        destination.publish(best, card)
    return card


def with_recipe(card: ModelCard, start: Path | None, seed: int, data: dict[str, Any]) -> ModelCard:
    start = start or (None if card.layer else STARTER)
    recipe = {
        "start": start and {"name": start.resolve().name, "digest": model_digest(start, ModelCard.read(start))},
        "base_sha256": sha256(fetch_base_weights()) if card.needs_base else None,
        "seed": seed,
        "data": data,
    }
    return replace(card, training=recipe)


def key_of(card: ModelCard, budget: Budget) -> str:
    """Training resumes only under the same key."""
    return hashlib.sha256(repr((card, budget.steps)).encode()).hexdigest()


def trained(
    card: ModelCard,
    training: Sequence[Example],
    validation: Sequence[Example],
    start: Path | None,
    folder: Path,
    budget: Budget,
) -> tuple[Path, ModelCard]:
    """The best checkpoint within `folder`, and the card with a record of its training after the recipe."""
    device, seed, zoom = pick_device(), card.training["seed"], training[0].zooms(card)[0]
    held, kept = (sum(int(example.known.sum()) for example in part) for part in (validation, training))
    log.info("Training at zoom %g on %s, validating on %.0f%% of the ground", zoom, device, 100 * held / (held + kept))
    torch.manual_seed(seed)
    rng = np.random.default_rng([seed, Progress.read(folder).step])
    session = Session(
        _trainee(card, training, start, rng, device), replace(card, training={}), validation, folder, budget
    )
    best = session.run()
    record = {
        "device": device.type,
        "minutes": round(session.seconds / 60, 2),
        "steps": session.progress.step,
        "kept_step": session.best["step"],
        "scores": session.best["scores"],
        "history": session.progress.history,
        "sha256": {name: sha256(best / name) for name in card.weight_files},
    }
    return best, replace(card, training=card.training | record)


def _trainee(
    card: ModelCard, examples: Sequence[Example], start: Path | None, rng: Generator, device: torch.device
) -> ModelTrainee:
    kind: Any = ReaderTrainee if card.reader else TrackerTrainee
    if card.layer:
        kind = SamLayerTrainee if card.segmenter == "sam2" else LayerTrainee
    return kind(card, examples, start=start or (None if card.layer else STARTER), rng=rng, device=device)


def described(examples: Sequence[Example]) -> dict[str, Any]:
    digest = hashlib.sha256()
    for example in examples:
        for array in (example.images, example.labels, example.known):
            digest.update(np.ascontiguousarray(array).data)
    return {
        "tiles": len(examples),
        "linked": sum(len(example.images) > 1 for example in examples),
        "labelled_pixels": sum(int(np.count_nonzero(example.known)) for example in examples),
        "digest": digest.hexdigest()[:16],
        "names": [example.name for example in examples[:_NAMES_RECORDED]],
    }
