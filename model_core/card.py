"""A model folder's description, which can be read and checked without loading torch."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from math import inf
from pathlib import Path
from typing import Any

from model_core.errors import BadModel

STARTER = Path(__file__).parent / "starter"
CARD_FILE, DETECTOR_FILE, TRACKER_FILE = "model.json", "detector.safetensors", "tracker.safetensors"
LAYER_FILE, SEEDS_FILE = "layer.safetensors", "seeds.safetensors"
PICTURE_FILE = "validation.png"
MODEL_FILES = DETECTOR_FILE, TRACKER_FILE, LAYER_FILE, SEEDS_FILE, PICTURE_FILE
FORMAT = 2
# How far beyond a region, in model pixels, a model looks: for buildings, detector tiles and the largest window.
HALO_PX, LAYER_HALO_PX = 384, 448
LAYER_NAME = re.compile(r"\w[\w-]{0,63}")  # It names a folder.
_SAME_ZOOM = 0.12  # A model copes with this much, and unzoomed pixels are sharper.
_RANGES = {
    "zoom": (0.01, 100),
    "dpi": (1, 1e5),
    "pixel_m": (1e-4, 1e5),
    "lora_rank": (0, inf),
    "memory_layers": (0, 4),
    "encoder_blocks": (4, 14),
    "presence_bias": (-inf, inf),
    "min_confidence": (0, 1),
}


@dataclass(frozen=True, kw_only=True)
class Scale:
    """The size at which symbols are seen. A run goes by the first of these that it can."""

    dpi: float | None = None  # On paper; it needs the sheet's map scale.
    pixel_m: float | None = None  # On the ground.
    zoom: float = 1.0  # Relative to the scan's own pixels.

    def enlarged(self, zoom: float) -> "Scale":
        pixel_m = self.pixel_m and self.pixel_m / zoom
        return Scale(dpi=self.dpi and self.dpi * zoom, pixel_m=pixel_m, zoom=self.zoom * zoom)

    def zoom_from(self, source: "Scale") -> float:
        """The enlargement that takes pixels at `source` to this scale."""
        zoom = self.zoom / source.zoom
        if self.dpi and source.dpi:
            zoom = self.dpi / source.dpi
        elif self.pixel_m and source.pixel_m:
            zoom = source.pixel_m / self.pixel_m
        return 1.0 if abs(zoom - 1) < _SAME_ZOOM else float(f"{zoom:.3g}")


@dataclass(frozen=True, kw_only=True)
class ModelCard(Scale):
    """Format 1 is a building model without the fields that have defaults here."""

    format: int = FORMAT
    base: str
    layer: str | None = None  # None for a building model.
    encoder_blocks: int = 4
    lora_rank: int
    memory_layers: int
    presence_bias: float = 0  # Added to the tracker's logits: training shows it far more false prompts than maps do.
    min_confidence: float = 0
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def weight_files(self) -> tuple[str, str]:
        return (LAYER_FILE, SEEDS_FILE) if self.layer else (DETECTOR_FILE, TRACKER_FILE)

    @property
    def halo_px(self) -> int:
        return LAYER_HALO_PX if self.layer else HALO_PX

    @classmethod
    def read(cls, folder: Path) -> "ModelCard":
        _check_present(folder, CARD_FILE)
        try:
            stored = dict(json.loads((folder / CARD_FILE).read_bytes()))
            if stored.get("format", FORMAT) > FORMAT:
                raise BadModel(f"{folder}: model format {stored['format']} is newer than this Mapstrata. Upgrade it.")
            card = cls(**stored)
            card._check_values()
        except (ValueError, TypeError) as error:
            raise BadModel(f"{folder / CARD_FILE}: damaged ({error}). Restore it, or train the model again.") from error
        for name in card.weight_files:
            _check_present(folder, name)
            _check_weights(folder / name, card.training.get("sha256", {}).get(name))
        return card

    def write(self, folder: Path) -> None:
        (folder / CARD_FILE).write_text(json.dumps(asdict(self), indent=2) + "\n")

    def _check_values(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if not (
                least <= value <= most
                if isinstance(value, int | float)
                else value is None and name in ("dpi", "pixel_m")
            ):
                raise ValueError(f"{name} cannot be {value!r}")
        if self.layer is not None and not LAYER_NAME.fullmatch(self.layer):
            raise ValueError(f"layer cannot be {self.layer!r}")
        if not isinstance(self.training, dict):
            raise ValueError("training is not an object")


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _check_present(folder: Path, name: str) -> None:
    if not (folder / name).is_file():
        raise BadModel(
            f"{folder}: not a model folder, as it has no {name}. "
            "Give a whole model folder; if training was interrupted, repeat its command."
        )


def _check_weights(path: Path, recorded: str | None) -> None:
    from safetensors import SafetensorError, safe_open  # Not needed to import the inference path.

    try:
        safe_open(path, "numpy")
        if recorded not in (None, sha256(path)):
            raise ValueError("it is not the file that training wrote")
    except (SafetensorError, ValueError) as error:
        raise BadModel(f"{path}: damaged ({error}). Restore it, or train the model again.") from error


def model_digest(folder: Path) -> str:
    """Changes whenever the model does, wherever its folder is."""
    digest = hashlib.sha256()
    for name in (CARD_FILE, *ModelCard.read(folder).weight_files):
        digest.update((folder / name).read_bytes())
    return digest.hexdigest()[:16]
