"""The paper's recipe: the stock video predictor on each 128 px tile, enlarged to 1024 px.

It is given the true boxes of the newest edition, so it pays nothing for a detector.
"""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sam2.build_sam import build_sam2_video_predictor

from model_core.sam.base_weights import fetch_base_weights
from model_core.sam.network import SAM2_CONFIG, base_state
from model_core.synthetic.series import Edition
from model_core.training.mistakes import true_boxes

TILE_PX = 128
Tile = tuple[int, int]


def prompts_by_tile(newest: Edition) -> dict[Tile, list[np.ndarray]]:
    """Each building is prompted once, in the tile of its centre. Tiles with none are left out."""
    tiles: dict[Tile, list[np.ndarray]] = {}
    for box in true_boxes(newest.labels).values():
        x, y = ((box[:2] + box[2:]) / 2 // TILE_PX * TILE_PX).astype(int).tolist()
        tiles.setdefault((x, y), []).append((box - [x, y, x, y]).clip(0, TILE_PX))
    return tiles


class PaperRecipe:
    def __init__(self) -> None:
        # Without post-processing, which needs a CUDA extension.
        self._predictor = build_sam2_video_predictor(SAM2_CONFIG, device="cpu", apply_postprocessing=False)
        self._predictor.load_state_dict(base_state(fetch_base_weights()))

    def seconds(self, editions: Sequence[Edition], tile: Tile, boxes: list[np.ndarray], bf16: bool) -> float:
        x, y = tile
        with tempfile.TemporaryDirectory() as frames, torch.inference_mode(), torch.autocast("cpu", enabled=bf16):
            for number, edition in enumerate(reversed(editions)):
                Image.fromarray(edition.image[y : y + TILE_PX, x : x + TILE_PX]).save(Path(frames, f"{number}.jpg"))
            started = time.monotonic()
            state = self._predictor.init_state(frames)
            for number, box in enumerate(boxes):
                self._predictor.add_new_points_or_box(state, frame_idx=0, obj_id=number, box=box)
            if not bf16:
                self._keep_memory_in_fp32()
            list(self._predictor.propagate_in_video(state))
            return time.monotonic() - started

    def _keep_memory_in_fp32(self) -> None:
        """The predictor stores its memory as bf16, which fp32 layers refuse."""
        attention = self._predictor.memory_attention
        if not attention._forward_pre_hooks:
            attention.register_forward_pre_hook(
                lambda _, args, given: (args, given | {"memory": given["memory"].float()}), with_kwargs=True
            )
