"""The recipe for the starter model, which sees synthetic maps and nothing else."""

import logging
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from model_core.card import DETECTOR_FILE, TRACKER_FILE, ModelCard
from model_core.detector import new_detector
from model_core.device import pick_device
from model_core.errors import BadModel
from model_core.sam.base_weights import BASE_REPOSITORY, fetch_base_weights
from model_core.sam.network import TrackerNetwork
from model_core.tensors import write_tensors
from model_core.training.detector import train_detector
from model_core.training.supply import synthetic_supply
from model_core.training.tracker import make_trainable, train_tracker

DETECTOR_STEPS, TRACKER_STEPS = 22_000, 5_000


def starter_card(effort: float, seed: int) -> ModelCard:
    training = {
        "data": "synthetic",
        "seed": seed,
        "detector_steps": max(round(DETECTOR_STEPS * effort), 1),
        "tracker_steps": max(round(TRACKER_STEPS * effort), 1),
    }
    return ModelCard(base=BASE_REPOSITORY, dpi=500, lora_rank=4, memory_layers=2, min_confidence=0.5, training=training)


def train_starter(folder: Path, *, effort: float = 1.0, seed: int = 0) -> None:
    """Train the detector and the tracker side by side. `effort` scales the number of steps."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise BadModel(f"{folder}: already holds something. Choose a new or empty folder for the model.")
    fetch_base_weights()
    folder.mkdir(parents=True, exist_ok=True)
    card = starter_card(effort, seed)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for part in [pool.submit(train, folder, card) for train in (_detector, _tracker)]:
            part.result()
    card.write(folder)


def _begin(part: str, card: ModelCard) -> Generator:
    logging.basicConfig(level=logging.INFO, format=f"{part}: %(message)s")
    torch.set_num_threads(max((os.cpu_count() or 2) // 2, 1))
    cv2.setNumThreads(1)
    torch.manual_seed(card.training["seed"])
    return np.random.default_rng([card.training["seed"], len(part)])


def _detector(folder: Path, card: ModelCard) -> None:
    rng = _begin("detector", card)
    network = new_detector().to(pick_device())
    train_detector(
        network,
        synthetic_supply(rng, editions=1, reuse=12),
        rng,
        steps=card.training["detector_steps"],
        checkpoint=lambda: write_tensors(folder / DETECTOR_FILE, network.state_dict(), torch.float32),
    )


def _tracker(folder: Path, card: ModelCard) -> None:
    rng = _begin("tracker", card)
    network = TrackerNetwork(fetch_base_weights(), card.memory_layers)
    make_trainable(network, card.lora_rank)
    tuned = {name: weight.data for name, weight in network.to(pick_device()).named_parameters() if weight.requires_grad}
    train_tracker(
        network,
        synthetic_supply(rng, editions=3, reuse=40),
        rng,
        steps=card.training["tracker_steps"],
        checkpoint=lambda: write_tensors(folder / TRACKER_FILE, tuned, torch.float16),
    )
