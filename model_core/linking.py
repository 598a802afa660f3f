"""Turn every edition's detections into tracks, a batch of windows at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from model_core.batches import batch_size
from model_core.device import device_of, fastest_precision
from model_core.footprint import Box, Footprint, box_iou
from model_core.frame import Frame
from model_core.sam.network import SamHeads
from model_core.sam.windows import Follower, Window, encode_windows
from model_core.tracks import Detection, Sighting, Track, TrackBook

# Sure detections start their tracks first, so that a smudge in a newer edition cannot claim a house.
_SEED_SCORES = (0.55, 0.28)
_REREAD_SCORE = 0.45
_CELLS_A_BATCH = {"cpu": 24 * 9, "cuda": 1024 * 9}
_LONG_PX = 30
_STUB_PX = 40


@dataclass(frozen=True, eq=False)
class _Prompt:
    box: NDArray[np.float64]
    window: Window
    score: float
    continues: bool = False  # It is the stub of a building that ran over a window's edge.

    @classmethod
    def of(cls, detection: Detection) -> "_Prompt":
        return cls(np.array(detection.box), Window.around(np.array(detection.box)), detection.score)


@dataclass(frozen=True, eq=False)
class Linker:
    """`frames` are oldest first, and `zoom` takes their pixels to model pixels."""

    network: SamHeads
    frames: Sequence[Frame]
    zoom: float
    presence_bias: float

    def link(self, detections: list[list[Detection]], bounds: Box) -> list[Track]:
        """Tracks for the detections that meet `bounds`; both are in model pixels."""
        book = TrackBook(detections)
        inside = [[d for d in found if box_iou(d.box, bounds)] for found in detections]
        newest_first = list(enumerate(inside))[::-1]
        for least in _SEED_SCORES:
            for seed, found in newest_first:
                fresh = [d for d in found if d.score >= least and not d.explained]
                prompts = [_Prompt.of(detection) for detection in fresh]
                for detection in fresh:
                    detection.explained = True
                while prompts:
                    prompts = [p for p in self._enter(book, seed, prompts) if box_iou(tuple(p.box), bounds)]
            for edition, found in newest_first:
                self._reread(book, edition, [d for d in found if d.score >= _REREAD_SCORE])
        return book.tracks

    def _reread(self, book: TrackBook, edition: int, found: list[Detection]) -> None:
        """Memory keeps a building to its shape and its window, even where the map has joined or replaced it."""
        prompts = {_Prompt.of(d): d for d in sorted(found, key=lambda d: -d.score) if book.disputes(edition, d)}
        seen = dict(self._track(edition, list(prompts), []))
        for prompt, detection in prompts.items():
            if not _stubs(seen[prompt][edition].footprint, prompt.window):
                book.correct(edition, detection, seen[prompt][edition])

    def _enter(self, book: TrackBook, seed: int, prompts: list[_Prompt]) -> Iterator[_Prompt]:
        """Track and record the prompts, and yield those that follow long buildings onwards."""
        # Back through the older editions, then on through the newer.
        seen = dict(self._track(seed, prompts, [*range(seed - 1, -1, -1), *range(seed + 1, len(self.frames))]))
        for prompt in prompts:
            stubs = _stubs(seen[prompt][seed].footprint, prompt.window)
            if book.enter(seed, prompt.score, seen[prompt], partial=prompt.continues or bool(stubs)):
                for stub in stubs:
                    yield _Prompt(stub, Window.around(stub + np.array([-1, -1, 1, 1]) * 25), prompt.score, True)

    def _track(
        self, seed: int, prompts: list[_Prompt], others: list[int]
    ) -> Iterator[tuple[_Prompt, dict[int, Sighting]]]:
        """Follow each prompt through those of the `others` that cover it."""
        alike: dict[tuple[int, tuple[int, ...]], list[_Prompt]] = defaultdict(list)
        # Neighbours go into the same batch, where they share cells.
        for prompt in sorted(prompts, key=lambda p: (p.window.row // 8, p.window.column)):
            box = tuple(prompt.box / self.zoom)
            order = (seed, *(edition for edition in others if self.frames[edition].share_of(box)))
            alike[prompt.window.cells, order].append(prompt)
        for (cells, order), group in alike.items():
            size = batch_size(_CELLS_A_BATCH[device_of(self.network).type] // cells**2)
            for start in range(0, len(group), size):
                batch = group[start : start + size]
                yield from zip(batch, self._track_batch(batch, order), strict=True)

    def _track_batch(self, batch: list[_Prompt], order: tuple[int, ...]) -> list[dict[int, Sighting]]:
        device, windows = device_of(self.network), [prompt.window for prompt in batch]
        boxes = torch.from_numpy(np.stack([prompt.window.fractions(prompt.box) for prompt in batch])).to(device)
        follower, followed = Follower(self.network, boxes, self.presence_bias), list(range(len(batch)))
        sightings: list[dict[int, Sighting]] = [{} for _ in batch]
        with torch.inference_mode(), fastest_precision(device):
            for edition in order:
                seen = follower.step(
                    encode_windows(
                        self.network, [self.frames[edition]] * len(followed), [windows[n] for n in followed], self.zoom
                    )
                )
                for n, logits, logit in zip(followed, seen.masks.cpu().numpy(), seen.presence.tolist(), strict=True):
                    sightings[n][edition] = Sighting(Footprint.largest_in(logits, *windows[n].xy), logit)
                if edition == order[0]:  # What the tracker turns down here costs nothing more.
                    followed = [n for n in followed if sightings[n][edition].probability(batch[n].score) > 0.5]
                    if not followed:
                        break
                    follower.keep(followed)
        return sightings


def _stubs(footprint: Footprint | None, window: Window) -> list[NDArray[np.float64]]:
    """Boxes round the ends of a long footprint that run into its window's edge."""
    if footprint is None or max(footprint.logits.shape) < _LONG_PX:
        return []
    points = np.argwhere(footprint.mask)[:, ::-1] + [footprint.x, footprint.y]
    stubs = []
    for axis in (0, 1):
        for edge in (window.xy[axis], window.xy[axis] + window.side - 1):
            if len(touching := points[points[:, axis] == edge]) > 2:
                end = points[np.abs(points - touching[len(touching) // 2]).max(axis=1) < _STUB_PX]
                stubs.append(np.r_[end.min(axis=0), end.max(axis=0) + 1].astype(float))
    return stubs
