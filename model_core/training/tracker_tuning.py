"""Fine-tune a detector and a tracker on a user's tiles."""

from collections.abc import Sequence
from pathlib import Path

import torch
from numpy.random import Generator

from model_core.card import DETECTOR_FILE, TRACKER_FILE, ModelCard
from model_core.detector import load_detector, new_detector
from model_core.examples import Example, Labelled
from model_core.sam.network import Sam2
from model_core.sam.student import new_tracker
from model_core.tensors import read_tensors, write_tensors
from model_core.training.adapt_sam import make_trainable
from model_core.training.detector import detector_learner
from model_core.training.mistakes import Critic
from model_core.training.scenes import EDITIONS, Scenes
from model_core.training.supply import Supply, recycled, synthetic_supply
from model_core.training.tracker import tracker_learner

_DETECTOR_STEPS = 5  # For each of the tracker's. That gives the detector, which limits accuracy, most of the time.
_DETECTOR_RATE, _TRACKER_RATE = 0.25, 0.3
# Ten tiles hold a hundred buildings and few of the things that look like one. Synthetic maps keep those in mind.
_SYNTHETIC_SHARE = 0.25


class TrackerTrainee:
    def __init__(
        self,
        card: ModelCard,
        examples: Sequence[Example],
        *,
        start: Path,
        rng: Generator,
        device: torch.device,
    ) -> None:
        detector, tracker = new_detector(), new_tracker(card)
        detector.load_state_dict(read_tensors(start / DETECTOR_FILE))
        if isinstance(tracker, Sam2):
            make_trainable(tracker, card.lora_rank)
        tracker.load_state_dict(read_tensors(start / TRACKER_FILE), strict=False)
        scenes, synthetic = Scenes(examples, card, rng), synthetic_supply(rng, editions=EDITIONS, reuse=150, first=4)

        def mixed(own: Supply) -> Supply:
            def draw() -> Sequence[Labelled]:
                return synthetic()[:: int(rng.choice([-1, 1]))] if rng.random() < _SYNTHETIC_SHARE else own()

            return draw

        critic = Critic(load_detector(start / DETECTOR_FILE, device))
        singles, series = (
            recycled(rng, scenes.single, reuse=4, first=16),
            recycled(rng, scenes.series, reuse=8, first=8),
        )
        self._detector, self._tracker = detector, tracker
        self.learners = {
            "detector": detector_learner(detector.to(device), mixed(singles), rng, critic),
            "tracker": tracker_learner(tracker.to(device), mixed(series), rng, critic),
        }

    def step(self, pace: float) -> float:
        losses = [self.learners["detector"].step(pace * _DETECTOR_RATE) for _ in range(_DETECTOR_STEPS)]
        return sum(losses) / len(losses) + self.learners["tracker"].step(pace * _TRACKER_RATE)

    def export(self, folder: Path) -> None:
        write_tensors(folder / DETECTOR_FILE, self._detector.state_dict(), torch.float32)
        # With Hiera, what training has not changed comes from the base.
        own = self.learners["tracker"].weights() if isinstance(self._tracker, Sam2) else self._tracker.state_dict()
        write_tensors(folder / TRACKER_FILE, own, torch.float16)
