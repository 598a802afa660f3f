"""Synthetic lessons for the reader."""

from dataclasses import replace
from statistics import fmean

import numpy as np
from numpy.random import Generator

from model_core.paper import VEILS, on_standard_paper
from model_core.synthetic.hazards import veiled, with_open_ground
from model_core.synthetic.world.scene import make_scene
from model_core.training.crops import Lesson
from model_core.training.supply import SIDE_PX, random_series

GENERATOR_ZOOM = 0.8  # The reader sees the generator's 500 dpi as 400. More pixels make it no more accurate.
_SERIES_SHARE = 0.45  # Drawn as the editions of a national series are. The rest have any legend.
_VEIL_CHANCES = {"tint": 0.1, "lettering": 0.08, "damage": 0.07}


def synthetic_lesson(rng: Generator) -> Lesson:
    edition = random_series(rng, 1)[0] if rng.random() < _SERIES_SHARE else make_scene(rng, SIDE_PX)
    if rng.random() < 0.06:
        edition = with_open_ground(rng, edition)
    for kind in VEILS:
        # Urban tint stands in for small buildings, and cannot erase large ones without a trace.
        if rng.random() < _VEIL_CHANCES[kind] and (kind == "damage" or np.mean(edition.labels > 0) < 0.12):
            hidden = veiled(rng, replace(edition, veils=edition.veils * 0), kind)
            veils = hidden.veils | edition.veils
            edition = replace(hidden, labels=hidden.labels * (hidden.veils == 0), veils=veils)
    # The paper's colour is only an estimate, and is far off where a sheet is tinted all over.
    grey = fmean(edition.style.paper)
    paper = (grey, grey, grey) if edition.style.grey else edition.style.paper
    image = on_standard_paper(edition.image, paper) if rng.random() < 0.95 else edition.image
    return Lesson(image, edition.labels.astype(np.int16), GENERATOR_ZOOM, edition.veils.astype(np.uint8), sized=True)
