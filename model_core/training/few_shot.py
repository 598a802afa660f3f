"""From labelled examples to a model folder."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from model_core.card import STARTER, ModelCard, model_digest, sha256
from model_core.device import pick_device
from model_core.examples import Example
from model_core.sam.base_weights import BASE_REPOSITORY, fetch_base_weights
from model_core.training.buildings import BuildingTrainee
from model_core.training.destination import Destination
from model_core.training.layer import LayerTrainee
from model_core.training.scale import pick_scale
from model_core.training.session import Budget, Progress, Session

log = logging.getLogger(__name__)
_NAMES_RECORDED = 200


def first_card(examples: Sequence[Example], layer: str | None, start: Path | None) -> ModelCard:
    """A model that is being refined keeps its scale. Otherwise the labels choose it."""
    if start and start.resolve() != STARTER.resolve():
        return replace(ModelCard.read(start), layer=layer, training={})
    card = ModelCard(base=BASE_REPOSITORY, layer=layer, encoder_blocks=8, lora_rank=4, memory_layers=1)
    scale = asdict(pick_scale(examples, buildings=not layer))
    return replace(card if layer else ModelCard.read(STARTER), **scale, format=card.format, training={})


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
    start = start or (None if card.layer else STARTER)
    base, device = fetch_base_weights(), pick_device()
    recipe = {
        "start": start and {"name": start.resolve().name, "digest": model_digest(start, ModelCard.read(start))},
        "base_sha256": sha256(base),
        "seed": seed,
        "data": source | {"training": _described(training), "validation": _described(validation)},
    }
    with destination.claimed(key=hashlib.sha256(repr((card, recipe, budget.steps)).encode()).hexdigest()) as folder:
        zoom = training[0].zooms(card)[0]
        held, kept = (sum(int(example.known.sum()) for example in part) for part in (validation, training))
        log.info(
            "Training at zoom %g on %s, validating on %.0f%% of the ground", zoom, device, 100 * held / (held + kept)
        )
        torch.manual_seed(seed)
        rng = np.random.default_rng([seed, Progress.read(folder).step])
        kind: Any = LayerTrainee if card.layer else BuildingTrainee
        session = Session(
            kind(card, training, start=start, rng=rng, base=base, device=device), card, validation, folder, budget
        )
        best, progress = session.run(), session.progress
        record = {
            "device": device.type,
            "minutes": round(session.seconds / 60, 2),
            "steps": progress.step,
            "kept_step": progress.best["step"],
            "scores": progress.best["scores"],
            "history": progress.history,
            "sha256": {name: sha256(best / name) for name in card.weight_files},
        }
        destination.publish(best, card := replace(card, training=recipe | record))
    return card


def _described(examples: Sequence[Example]) -> dict[str, Any]:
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
