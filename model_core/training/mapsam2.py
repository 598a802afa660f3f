"""The recipe for the shipped detector and tracker, which see synthetic maps and nothing else."""

import logging
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from model_core.card import DETECTOR_FILE, TRACKER_FILE, ModelCard
from model_core.detector import load_detector, new_detector
from model_core.device import freeze, pick_device
from model_core.errors import BadModel
from model_core.sam.base_weights import BASE_REPOSITORY, fetch_base_weights
from model_core.sam.network import Sam2
from model_core.tensors import merge_lora, read_tensors, write_tensors
from model_core.training.adapt_sam import make_trainable
from model_core.training.detector import detector_learner
from model_core.training.distil import imitation_learner, student_of
from model_core.training.loop import Course, fit
from model_core.training.mistakes import Critic
from model_core.training.supply import synthetic_supply
from model_core.training.tracker import tracker_learner

# Steps in each round. Every round after the first dwells on the mistakes of the detector before it.
_STEPS = {"detector": (22_000, 10_000, 1_600), "tracker": (5_000, 2_400, 380)}
_TEACHER_LORA_RANK, _TEACHER_MEMORY_LAYERS = 4, 2
_RATES = (1.0, 0.35, 0.15)
_STUDENT_STEPS = {"imitation": 1_200, "tracking": 12_000, "odd inks": 4_500, "events": 16_000}
_ODD_INKS = 0.4  # Hiera knows a shape in any colour. A student has to be shown.
_EVENTFUL, _EVENTS_RATE = 0.3, 0.6


def mapsam2_card(effort: float, seed: int) -> ModelCard:
    steps = {part: [max(round(count * effort), 1) for count in rounds] for part, rounds in _STEPS.items()}
    steps["student"] = [max(round(count * effort), 1) for count in _STUDENT_STEPS.values()]
    training = {"data": "synthetic", "seed": seed, "steps": steps}
    return ModelCard(
        base=BASE_REPOSITORY,
        dpi=500,
        distilled=True,
        lora_rank=0,
        memory_layers=1,
        presence_bias=3.0,
        min_confidence=0.25,
        training=training,
    )


def train_mapsam2(folder: Path, *, effort: float = 1.0, seed: int = 0) -> None:
    """Train the detector and the tracker side by side, in rounds, and then the student. `effort` scales the steps."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise BadModel(f"{folder}: already holds something. Choose a new or empty folder for the model.")
    fetch_base_weights()
    card, start = mapsam2_card(effort, seed), None
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for number in range(len(_RATES)):
            out = folder / "rounds" / str(number + 1)
            out.mkdir(parents=True)
            for part in [pool.submit(train, out, card, number, start) for train in (_detector, _tracker)]:
                part.result()
            start = out
        pool.submit(_student, folder, card, out).result()
    (out / DETECTOR_FILE).rename(folder / DETECTOR_FILE)
    card.write(folder)
    shutil.rmtree(folder / "rounds")


def _take_half_the_machine(name: str) -> None:
    logging.basicConfig(level=logging.INFO, format=f"{name}: %(message)s", force=True)
    torch.set_num_threads(max((os.cpu_count() or 2) // 2, 1))
    cv2.setNumThreads(1)


def _begin(
    part: str, card: ModelCard, number: int, start: Path | None, checkpoint: Callable[[], None]
) -> tuple[Generator, Course, Critic | None]:
    _take_half_the_machine(f"{part}, round {1 + number} of {len(_RATES)}")
    return (
        np.random.default_rng([card.training["seed"], len(part), number]),
        Course(steps=card.training["steps"][part][number], checkpoint=checkpoint, rate=_RATES[number]),
        Critic(load_detector(start / DETECTOR_FILE, pick_device())) if start else None,
    )


def _detector(folder: Path, card: ModelCard, number: int, start: Path | None) -> None:
    torch.manual_seed(card.training["seed"])
    network = new_detector().to(pick_device())
    if start:
        network.load_state_dict(read_tensors(start / DETECTOR_FILE))
    save = partial(write_tensors, folder / DETECTOR_FILE, network.state_dict(), torch.float32)
    rng, course, critic = _begin("detector", card, number, start, save)
    fit(detector_learner(network, synthetic_supply(rng, editions=1, reuse=12), rng, critic), course)


def _tracker(folder: Path, card: ModelCard, number: int, start: Path | None) -> None:
    torch.manual_seed(card.training["seed"])
    network = Sam2(fetch_base_weights(), _TEACHER_MEMORY_LAYERS)
    make_trainable(network, _TEACHER_LORA_RANK)
    if start:
        network.load_state_dict(read_tensors(start / TRACKER_FILE), strict=False)
    tuned = {name: weight for name, weight in network.to(pick_device()).named_parameters() if weight.requires_grad}
    rng, course, critic = _begin(
        "tracker", card, number, start, partial(write_tensors, folder / TRACKER_FILE, tuned, torch.float16)
    )
    fit(tracker_learner(network, synthetic_supply(rng, editions=3, reuse=40), rng, critic), course)


def _student(folder: Path, card: ModelCard, start: Path) -> None:
    _take_half_the_machine("student")
    torch.manual_seed(card.training["seed"])
    rng, device = np.random.default_rng([card.training["seed"], len("student"), 0]), pick_device()
    teacher = Sam2(fetch_base_weights(), _TEACHER_MEMORY_LAYERS)
    teacher.load_state_dict(merge_lora(teacher.state_dict(), read_tensors(start / TRACKER_FILE)))
    student = student_of(teacher, card.memory_layers).to(device)
    freeze(teacher, device)
    save = partial(write_tensors, folder / TRACKER_FILE, student.state_dict(), torch.float16)
    supply, critic = synthetic_supply(rng, editions=3, reuse=150), Critic(load_detector(start / DETECTOR_FILE, device))
    imitation, tracking, odd_inks, events = (
        Course(steps=steps, checkpoint=save) for steps in card.training["steps"]["student"]
    )
    fit(imitation_learner(student, teacher, supply, rng), imitation)
    fit(tracker_learner(student, supply, rng, critic), tracking)
    supply = synthetic_supply(rng, editions=3, reuse=150, odd_inks=_ODD_INKS)
    fit(tracker_learner(student, supply, rng, critic), odd_inks)
    supply = synthetic_supply(rng, editions=3, reuse=150, odd_inks=_ODD_INKS / 2, eventful=_EVENTFUL)
    fit(tracker_learner(student, supply, rng, critic), replace(events, rate=_EVENTS_RATE))
