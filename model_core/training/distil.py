"""From a tracker with Hiera to a student, which then trains as any tracker does."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import mse_loss

from model_core.device import device_of, fastest_precision
from model_core.frame import Frame
from model_core.sam.network import Sam2
from model_core.sam.student import Student
from model_core.sam.windows import Window, encode_windows
from model_core.training.loop import Learner, muon_and_adam
from model_core.training.mistakes import true_boxes
from model_core.training.supply import Supply

_BATCH_WINDOWS = 12
_FEED_FORWARD = ("linear1", "linear2"), ("mlp.layers.0", "mlp.layers.1")


def student_of(teacher: Sam2, memory_layers: int) -> Student:
    """With the teacher's memory attention and decoder. Each feed-forward layer keeps its heaviest units."""
    student, known = Student(memory_layers), teacher.state_dict()
    own = student.state_dict()
    for first, second in _FEED_FORWARD:
        for layer in (name.removesuffix(f"{first}.bias") for name in own if name.endswith(f"{first}.bias")):
            inward, bias, outward = f"{layer}{first}.weight", f"{layer}{first}.bias", f"{layer}{second}.weight"
            kept = (known[inward].norm(dim=1) * known[outward].norm(dim=0)).topk(len(own[bias])).indices
            known |= {inward: known[inward][kept], bias: known[bias][kept], outward: known[outward][:, kept]}
    known["decoder.mask_tokens.weight"] = known["decoder.mask_tokens.weight"][:1]
    fitting = {name: known[name] for name in own if name in known and known[name].shape == own[name].shape}
    student.load_state_dict(fitting, strict=False)
    return student


def imitation_learner(student: Student, teacher: Sam2, supply: Supply, rng: Generator) -> Learner:
    """Teaches the student's encoder to give Hiera's features."""

    def window() -> tuple[Frame, Window]:
        edition = (series := supply())[int(rng.integers(len(series)))]
        centres = [(box[:2] + box[2:]) / 2 for box in true_boxes(edition.labels).values()]
        centres.append(rng.uniform(0, len(edition.labels), 2))
        return Frame(edition.image), Window.around(np.tile(centres[rng.integers(len(centres))], 2))

    def loss_of_next_batch() -> Tensor:
        frames, windows = zip(*(window() for _ in range(_BATCH_WINDOWS)), strict=True)
        with fastest_precision(device_of(student)):
            ours, theirs = (encode_windows(network, frames, windows, 1) for network in (student, teacher))
        errors = [mse_loss(a.float(), b.float()) / b.float().var() for a, b in zip(ours, theirs, strict=True)]
        return torch.stack(errors).mean()

    weights = list(student.encoder.train().parameters())
    return Learner(student, loss_of_next_batch, muon_and_adam(weights, muon_rate=0.012, adam_rate=4e-3))
