"""Turn every edition's detections into proposals, a batch of windows at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from model_core.batches import batch_size
from model_core.device import device_of, fastest_precision
from model_core.footprint import Box, Footprint, box_iou
from model_core.frame import Frame
from model_core.sam.likeness import slip_of_same_ink
from model_core.sam.network import Features, Prediction, SamHeads
from model_core.sam.proposals import Detection, Glimpse, Proposal, ProposalBook
from model_core.sam.windows import Follower, Window, encode_windows

# Sure detections start their proposals first, so that a smudge in a newer edition cannot claim a house.
_SEED_SCORES = (0.55, 0.28)
_REREAD_SCORE = 0.45
_CELLS_A_BATCH = {"cpu": 96 * 9, "cuda": 1024 * 9}
_SAME_BOX_IOU = 0.75
_LONG_PX = 30
_STUB_PX = 40
_SURE_LOGIT, _SURE_INK_LOGIT = 4, 6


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
class Prompter:
    network: SamHeads
    frames: Sequence[Frame]
    zoom: float
    presence_bias: float

    def proposals(self, detections: list[list[Detection]], bounds: Box) -> list[Proposal]:
        """Proposals for the detections that meet `bounds`; both are in model pixels."""
        book = ProposalBook(detections)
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
        return book.proposals

    def _reread(self, book: ProposalBook, edition: int, found: list[Detection]) -> None:
        """Memory keeps a building to its shape and its window, even where the map has joined or replaced it."""
        prompts = {_Prompt.of(d): d for d in sorted(found, key=lambda d: -d.score) if book.disputes(edition, d)}
        seen = dict(self._track(book, edition, list(prompts), []))
        for prompt, detection in prompts.items():
            if not _stubs(seen[prompt][edition].footprint, prompt.window):
                book.correct(edition, detection, seen[prompt][edition])

    def _enter(self, book: ProposalBook, seed: int, prompts: list[_Prompt]) -> Iterator[_Prompt]:
        """Follow and record the prompts, and yield those that follow long buildings onwards."""
        others = [edition for edition in range(len(self.frames)) if edition != seed]
        seen = dict(self._track(book, seed, prompts, others))
        for prompt in prompts:
            stubs = _stubs(seen[prompt][seed].footprint, prompt.window)
            if book.enter(seed, prompt.score, seen[prompt], partial=prompt.continues or bool(stubs)):
                for stub in stubs:
                    yield _Prompt(stub, Window.around(stub + np.array([-1, -1, 1, 1]) * 25), prompt.score, True)

    def _track(
        self, book: ProposalBook, seed: int, prompts: list[_Prompt], others: list[int]
    ) -> Iterator[tuple[_Prompt, dict[int, Glimpse]]]:
        """Look for each prompt in those of the `others` that cover it."""
        alike: dict[int, list[_Prompt]] = defaultdict(list)
        for prompt in prompts:
            alike[prompt.window.cells].append(prompt)
        for cells, group in alike.items():
            size = batch_size(_CELLS_A_BATCH[device_of(self.network).type] // cells**2)
            for start in range(0, len(group), size):
                batch = group[start : start + size]
                with torch.inference_mode(), fastest_precision(device_of(self.network)):
                    glimpses = self._track_batch(book, batch, seed, others, size)
                yield from zip(batch, glimpses, strict=True)

    def _track_batch(
        self, book: ProposalBook, batch: list[_Prompt], seed: int, others: list[int], size: int
    ) -> list[dict[int, Glimpse]]:
        boxes = torch.from_numpy(np.stack([prompt.window.fractions(prompt.box) for prompt in batch]))
        glimpses: list[dict[int, Glimpse]] = [{} for _ in batch]

        def encoded(looks: list[tuple[int, int]]) -> Features:
            frames = [self.frames[edition] for _, edition in looks]
            return encode_windows(self.network, frames, [batch[n].window for n, _ in looks], self.zoom)

        def note(looks: list[tuple[int, int]], seen: Prediction) -> None:
            for (n, edition), mask, logit in zip(looks, seen.masks.cpu().numpy(), seen.presence.tolist(), strict=True):
                footprint = Footprint.largest_in(mask, *batch[n].window.xy)
                is_endless = edition == seed and self._runs_on_in_doubt(footprint, logit, batch[n].window)
                glimpses[n][edition] = Glimpse(None if is_endless else footprint, logit)

        prompted = [(n, seed) for n in range(len(batch))]
        follower = Follower(self.network, encoded(prompted), boxes.to(device_of(self.network)), self.presence_bias)
        note(prompted, follower.prompted)
        wanted = []
        for n, prompt in enumerate(batch):
            # What the tracker turns down in the prompted edition costs nothing more.
            for edition in others if glimpses[n][seed].probability(prompt.score) > 0.5 else ():
                if carried := self._unchanged(book, prompt, glimpses[n][seed], seed, edition):
                    glimpses[n][edition] = carried
                elif self.frames[edition].share_of(tuple(prompt.box / self.zoom)):
                    wanted.append((n, edition))
        for start in range(0, len(wanted), size):
            looks = wanted[start : start + size]
            note(looks, follower.recall(encoded(looks), [n for n, _ in looks]))
        return glimpses

    def _runs_on_in_doubt(self, footprint: Footprint | None, presence_logit: float, window: Window) -> bool:
        """So do freeways and tint, which would be followed across the sheet and swallow the houses on their way."""
        if footprint is None or not _stubs(footprint, window):
            return False
        ink_logit = float(footprint.logits[footprint.mask].mean())
        return presence_logit - self.presence_bias < _SURE_LOGIT or ink_logit < _SURE_INK_LOGIT

    def _unchanged(self, book: ProposalBook, prompt: _Prompt, seen: Glimpse, seed: int, edition: int) -> Glimpse | None:
        """The prompted glimpse again, if the edition has a sure detection of the same box, on the same ink."""
        same = (d for d in book.matches(edition, seen.footprint) if box_iou(d.box, tuple(prompt.box)) > _SAME_BOX_IOU)
        if not seen.footprint or not any(detection.score >= _SEED_SCORES[0] for detection in same):
            return None
        slip = slip_of_same_ink(seen.footprint, self.frames[seed], self.frames[edition], self.zoom)
        return slip and replace(seen, footprint=seen.footprint.moved(*slip))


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
