"""What the user chooses for a run, from flags and from a TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from model_core.card import model_folder
from pipeline.catalogue.default_grid import is_in_metres
from pipeline.catalogue.rows import parse_crs
from pipeline.errors import BadSettings
from pipeline.grid import LonLatBox, checked_box


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: tuple[Path, ...] = Field(default=(), description="Model folders: one for buildings, and any layers.")
    workers: int | None = Field(
        default=None, ge=1, le=1024, description="Model actors; by default one for each GPU, or core."
    )
    chunk: int | None = Field(
        default=None, ge=64, le=16384, description="Side of a unit of model work, in cube pixels."
    )
    bbox: LonLatBox | None = Field(default=None, description="West, south, east, north, in WGS 84 degrees.")
    crs: str | None = Field(default=None, description="The cube's CRS, in metres.")
    resolution: float | None = Field(default=None, ge=0.01, le=1000, description="The cube's pixel, in metres.")
    ray_address: str | None = Field(default=None, description="An existing cluster: auto, or HOST:PORT of its head.")
    gpus: int | None = Field(default=None, ge=1, le=1024, description="GPUs to ask the cluster's autoscaler for.")
    deadline: float | None = Field(default=None, ge=1, description="Seconds after which a unit counts as hung.")
    drop_sheets: bool = Field(default=False, description="Drop all sheets that the catalogue no longer lists.")

    def on_results(self) -> dict[str, Any]:
        """Those that the tables depend on, apart from the models."""
        return self.model_dump(mode="json", include={"chunk", "bbox", "crs", "resolution"})

    @field_validator("ray_address")
    @classmethod
    def _host_and_port(cls, address: str | None) -> str | None:
        if address is not None and not re.fullmatch(r"auto|([\w.-]+|\[[\da-fA-F:]+\]):[1-9]\d{0,4}", address):
            raise ValueError("not auto or HOST:PORT. Run this on a node of the cluster, and give its head's Ray port.")
        return address

    @field_validator("model", mode="before")
    @classmethod
    def _one_or_more(cls, folders: object) -> object:
        return [folders] if isinstance(folders, str | os.PathLike) else folders

    @field_validator("crs", mode="before")
    @classmethod
    def _in_metres(cls, text: object) -> str:
        if not is_in_metres(crs := parse_crs(str(text))):
            raise ValueError(f"{text} is not projected in metres. Choose a national grid or a UTM zone.")
        return crs

    @field_validator("bbox")
    @classmethod
    def _on_earth(cls, box: LonLatBox | None) -> LonLatBox | None:
        if box is None:
            return None
        if box[0] == box[2] or box[1] == box[3]:
            raise ValueError("the box has no area. Give west < east and south < north.")
        return checked_box(box)


def read_settings(config: Path | None, **flags: object) -> Settings:
    """Flags that are given win over the file, whose paths are relative to itself."""
    stored: dict[str, Any] = {}
    if config:
        try:
            stored = tomllib.loads(config.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise BadSettings(
                f"{config}: not a readable TOML file ({error}). Write lines like chunk = 1024."
            ) from error
    given = {name: value for name, value in flags.items() if value is not None}
    stored = {name.replace("-", "_"): value for name, value in stored.items()}
    try:
        settings = Settings.model_validate(stored | given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        flag = "--" + name.replace("_", "-")
        cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if problem["type"] == "extra_forbidden":
            cause = f"no such setting. Use any of {', '.join(Settings.model_fields)}"
        raise BadSettings(f"{flag if name in given else f'{config}: {name}'}: {cause}.") from error
    if settings.gpus and not settings.ray_address:
        raise BadSettings("--gpus: only a cluster can be asked for GPUs. Give --ray-address too, or leave it out.")
    base = config.parent if config and "model" not in given else Path()
    return settings.model_copy(update={"model": tuple(model_folder(folder, base) for folder in settings.model)})
