"""Train with no historical label. The catalogue and the vectors are checked before torch is imported."""

import logging
import time
from collections import Counter
from math import inf
from pathlib import Path
from statistics import median_high

import numpy as np

from model_core.adaptation.material import METHODS, TRANSLATORS, Material, Sample
from model_core.card import STARTER, ModelCard
from model_core.errors import BadLabels
from model_core.scale import Scale
from model_core.training.destination import Destination
from model_core.training.split import split_by_place
from pipeline.adaptation.samples import Sampler, Zooms
from pipeline.adaptation.sheets import chosen_sheets, placed_sheets
from pipeline.adaptation.vectors import Vectors
from pipeline.align.placed import PlacedSheet
from pipeline.catalogue.archive import read_archive
from pipeline.catalogue.sheet import Sheet
from pipeline.errors import BadSettings, BadVectors, Problems
from pipeline.grid import LON_LAT, Grid
from pipeline.learning import check_choices, layer_named
from pipeline.run.zooms import cube_zoom
from pipeline.storage.location import Address

log = logging.getLogger(__name__)
_SAMPLES = 64
_ENOUGH_PX = 300  # Of vectors on old sheets, to learn from those.


def adapt(
    catalogue: Address,
    vectors: str | Path,
    out: str | Path,
    *,
    contemporary: int | None = None,
    layer: str | None = None,
    buffer: float | None = None,
    value: str | None = None,
    method: str | None = None,
    segmenter: str | None = None,
    keep: bool = True,
    minutes: float = 15,
    steps: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    started: float | None = None,
) -> ModelCard:
    """Write a model folder, and return its card. The arguments are the command's flags; `started` is as in `train`."""
    started, rng = started or time.monotonic(), np.random.default_rng(seed)
    check_choices(layer := layer_named(layer), segmenter, minutes)
    if method not in (None, *METHODS):
        raise BadSettings(f"--method: there is no '{method}'. Choose from {', '.join(METHODS)}.")
    if not keep and method not in TRANSLATORS:
        raise BadSettings(
            f"--no-keep: only a translator heeds it. Leave it out, or give --method {'|'.join(TRANSLATORS)}."
        )
    if buffer is not None and not 0 < buffer < inf:
        raise BadSettings(f"--buffer: {buffer:g} is no width. Give metres above 0.")
    destination = Destination(Path(out), overwrite)
    destination.check()
    archive = read_archive(catalogue)
    archive.problems.refuse()
    if not archive.sheets:
        Problems(archive.unreadable.values()).refuse()
    today = Vectors(Path(vectors), layer, value, buffer)
    if contemporary is not None:
        _check_contemporary(catalogue, archive.sheets, contemporary, today)
    placed, grid = placed_sheets(catalogue, archive, chosen_sheets(archive.sheets, today, contemporary, rng))
    material = _material(Sampler(today, grid, rng), placed, layer, contemporary, paired=method == "pix2pix")
    _check_material(material, method := method or _best_method(material, layer), today.source)
    years = sorted({sample.year or 0 for sample in material.sheets})
    log.info("Method: %s. Samples: %d. Years: %s", method, len(material.sheets), ", ".join(map(str, years)))

    from model_core.adaptation.adapt import adapt_model
    from model_core.training.stint import Budget

    names = {"dataset": Path(str(catalogue)).name, "vectors": Path(vectors).name, "value": value, "buffer_m": buffer}
    return adapt_model(
        material,
        layer=layer,
        method=method,
        segmenter=segmenter,
        keep=keep,
        destination=destination,
        budget=Budget(minutes=minutes, steps=steps, started=started),
        seed=seed,
        source=names | {"contemporary": contemporary, "years": years},
    )


def _check_contemporary(catalogue: Address, sheets: list[Sheet], year: int, vectors: Vectors) -> None:
    years = sorted({sheet.year for sheet in sheets})
    if year not in years:
        raise BadSettings(
            f"--contemporary: {catalogue} has no sheet of {year}. Give one of {', '.join(map(str, years))}."
        )
    if years == [year]:
        raise BadSettings(f"--contemporary: {catalogue} has no other year than {year}. Add the old sheets to it.")
    if not any(len(vectors.near(sheet.footprint(LON_LAT), LON_LAT)) for sheet in sheets if sheet.year == year):
        raise _missing(vectors.source, year)


def _missing(source: str, year: int) -> BadVectors:
    return BadVectors(
        f"{source}: no feature lies on a sheet of {year}. Check the file's CRS, or leave out --contemporary."
    )


def _material(
    sampler: Sampler, sheets: list[PlacedSheet], layer: str | None, year: int | None, paired: bool
) -> Material:
    scale, zooms = _layer_scale(sampler, sheets, year) if layer else _building_scale(sheets, sampler.grid)
    newest = [placed for placed in sheets if placed.sheet.year == year]
    samples = sampler.of_sheets(sheets, zooms, _SAMPLES, twins=newest if paired else [])
    if year:
        today = [sample for sample in sampler.of_sheets(newest, zooms, _SAMPLES, []) if _features(sample)]
    else:
        today = sampler.drawn(sampler.grid.resolution_m / median_high(zooms.values()), _SAMPLES)
    if not today:
        raise _missing(sampler.vectors.source, year) if year else _too_small(sampler.vectors.source)
    return Material(scale=scale, sheets=samples, today=today, contemporary=year)


def _too_small(source: str) -> BadVectors:
    return BadVectors(f"{source}: its features are smaller than a pixel of the scans. Check its CRS and --buffer.")


def _building_scale(sheets: list[PlacedSheet], grid: Grid) -> tuple[Scale, Zooms]:
    """As a run reads each sheet."""
    card = ModelCard.read(STARTER)
    return Scale(dpi=card.dpi), {placed: cube_zoom(placed, card, grid) for placed in sheets}


def _layer_scale(sampler: Sampler, sheets: list[PlacedSheet], year: int | None) -> tuple[Scale, Zooms]:
    """The vectors choose, as labels do."""
    scales = Counter((p.sheet.year != year, bool(p.sheet.row.scale), p.sheet.scale_on(sampler.grid)) for p in sheets)
    usual = max(scales, key=lambda kind: (*kind[:2], scales[kind]))[2]  # Old sheets of a known scale count first.
    if not (drawn := sampler.drawn(sampler.grid.resolution_m, 16)):
        raise _too_small(sampler.vectors.source)
    from model_core.training.scale import pick_scale

    scale = pick_scale([sample.example(usual, True) for sample in drawn], buildings=False)
    return scale, {placed: scale.zoom_from(placed.sheet.scale_on(sampler.grid)) for placed in sheets}


def _features(sample: Sample) -> bool:
    return bool(sample.vectors[sample.mapped].any())


def _best_method(material: Material, layer: str | None) -> str:
    """As docs/benchmarks.md measures them."""
    if not layer:
        return "print"
    if sum(np.count_nonzero(sample.vectors[sample.mapped]) for sample in material.historical) >= _ENOUGH_PX:
        return "overlay"
    return "none" if material.contemporary else "print"


def _check_material(material: Material, method: str, source: str) -> None:
    if method in TRANSLATORS and not material.historical:
        raise BadSettings(f"--method: {method} has no old sheet to learn a style from. Mend those that were left out.")
    if method == "overlay" and not any(map(_features, material.historical)):
        raise BadLabels(f"{source}: no feature lies on an old sheet, as --method overlay needs. Choose another method.")
    if method != "print":
        samples = material.sheets if method == "overlay" else material.today
        try:
            split_by_place([sample.example(material.scale, True) for sample in samples], np.random.default_rng(0))
        except BadLabels:
            raise BadVectors(f"{source}: too few of its features lie on the maps to learn from. Give more.") from None
    if method == "pix2pix" and all(sample.twin is None for sample in material.historical):
        raise BadSettings("--method: pix2pix needs a --contemporary edition on the old sheets' ground. Choose cut.")
