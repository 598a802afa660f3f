"""Put questions to the linker, in large batches."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from model_core.batches import batch_size
from model_core.device import device_of, fastest_precision, freeze
from model_core.footprint import Footprint
from model_core.linking.network import Linker
from model_core.linking.windows import Question
from model_core.measurements import Findings
from model_core.tensors import read_tensors

LINKER_WEIGHTS = Path(__file__).with_name("linker.safetensors")
_BATCH = {"cpu": 48, "cuda": 2048}


class Answer(NamedTuple):
    findings: Findings
    real_logit: float  # Of the bank's first sighting.
    mask: NDArray[np.float32]  # Logits, on the cells of the question's window.

    def outline(self, question: Question) -> Footprint | None:
        """Of the building, if the edition shows it. A large one keeps its own, which is finer than the cells."""
        window, own = question.window, question.bank[0].instance.footprint
        if not (found := Footprint.largest_in(self.mask, window.x, window.y)) or window.step == 1:
            return found
        move = (found.centre + 0.5 + 0.5j) * window.step - 0.5 - 0.5j - own.centre
        # What is hidden or joined on can pull a centre far off.
        is_whole = 0.7 < found.area * window.step**2 / own.area < 1.4
        return own.moved(round(move.real), round(move.imag)) if is_whole else own


def load_linker(device: torch.device, weights: Path = LINKER_WEIGHTS) -> Linker:
    network = Linker()
    network.load_state_dict(read_tensors(weights))
    freeze(network, device)
    return network


def answers(network: Linker, questions: Sequence[Question]) -> Iterator[tuple[int, Answer]]:
    """Each with its question's place. Banks of one length go together, so that no empty slot is worked on."""
    device = device_of(network)
    size = batch_size(_BATCH[device.type])
    for slots in {len(question.bank) for question in questions}:
        places = [place for place, question in enumerate(questions) if len(question.bank) == slots]
        for start in range(0, len(places), size):
            batch = places[start : start + size]
            inputs = zip(*(questions[place].inputs(slots) for place in batch), strict=True)
            with torch.inference_mode(), fastest_precision(device):
                finding, real, mask = network(*(torch.from_numpy(np.stack(own)).to(device) for own in inputs))
            parts = finding.softmax(1).cpu().numpy(), real.tolist(), mask.cpu().numpy()
            yield from zip(batch, map(Answer, *parts), strict=True)
