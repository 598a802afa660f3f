"""The model stages on a GPU: their speed, and whether they find the buildings that the processor does.

python -m benchmarks.gpu [--scene villages|city|country] [--side PX] [--device cuda]
"""

import argparse
import time

import torch

from benchmarks.rig.scenes import SCENES, scene
from model_core.card import STARTER
from model_core.evaluation import painted
from model_core.frame import Frame
from model_core.metrics import tally
from model_core.reading.model import ReaderModel
from model_core.training.lessons import GENERATOR_ZOOM


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scene", choices=SCENES, default="villages")
    parser.add_argument("--side", type=int, default=4096)
    parser.add_argument("--device", type=torch.device, default="cuda")
    asked = parser.parse_args()
    if asked.device.type == "cuda" and not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no GPU here.")
    frames, side = (
        [Frame(edition.image, symbol_zoom=GENERATOR_ZOOM) for edition in scene(asked.scene, asked.side).editions],
        asked.side,
    )
    found = []
    for device in (asked.device, torch.device("cpu")):
        model = ReaderModel(STARTER, device)
        model.find(frames, (0, 0, 512, 512))  # Warms the kernels up.
        started = time.monotonic()
        tracks = model.find(frames, (0, 0, side, side))
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else "processor"
        print(f"{name}: {len(frames) * side**2 / 1e6 / (time.monotonic() - started):.1f} Mpx/s")
        found.append(painted(*tracks, len(frames), side, side))
    same = tally(*found)
    print(f"{same.dated} buildings with the same dates, of {same.predicted} and {same.true}")


if __name__ == "__main__":
    main()
