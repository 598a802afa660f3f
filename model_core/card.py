"""A model folder's description, which can be read and checked without loading torch."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from model_core.errors import BadModel

STARTER = Path(__file__).parent / "starter"
CARD_FILE, DETECTOR_FILE, TRACKER_FILE = "model.json", "detector.safetensors", "tracker.safetensors"
FORMAT = 1
# How far beyond a region, in model pixels, a model looks: detector tiles and the largest window.
HALO_PX = 384


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    format: int = FORMAT
    base: str
    dpi: float  # The scan resolution at which symbols have the size that the model learnt.
    lora_rank: int
    memory_layers: int
    presence_bias: float  # Added to the tracker's logits: training shows it far more false prompts than maps do.
    min_confidence: float
    training: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "ModelCard":
        for name in (CARD_FILE, DETECTOR_FILE, TRACKER_FILE):
            if not (folder / name).is_file():
                raise BadModel(f"{folder}: not a model folder, as it has no {name}. Give a whole model folder.")
        try:
            card = cls(**json.loads((folder / CARD_FILE).read_bytes()))
        except (ValueError, TypeError) as error:
            raise BadModel(f"{folder / CARD_FILE}: damaged ({error}). Restore it, or train the model again.") from error
        _check_weights(folder / DETECTOR_FILE)
        _check_weights(folder / TRACKER_FILE)
        if card.format != FORMAT:
            raise BadModel(f"{folder}: model format {card.format} is newer than this Mapstrata. Upgrade Mapstrata.")
        return card

    def write(self, folder: Path) -> None:
        (folder / CARD_FILE).write_text(json.dumps(asdict(self), indent=2) + "\n")


def _check_weights(path: Path) -> None:
    from safetensors import SafetensorError, safe_open  # Not needed to import the inference path.

    try:
        safe_open(path, "numpy")
    except SafetensorError as error:
        raise BadModel(f"{path}: damaged ({error}). Restore it, or train the model again.") from error


def model_digest(folder: Path) -> str:
    """Changes whenever the model does, wherever its folder is."""
    digest = hashlib.sha256()
    for name in (CARD_FILE, DETECTOR_FILE, TRACKER_FILE):
        digest.update((folder / name).read_bytes())
    return digest.hexdigest()[:16]
