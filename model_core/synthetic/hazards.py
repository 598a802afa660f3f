"""What real sheets suffer: urban tint in place of buildings, names across them, damage, and distortion."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from model_core.paper import VEILS
from model_core.synthetic.curves import blob, heading, noise, wander
from model_core.synthetic.lettering import typeset, word_area
from model_core.synthetic.press import coarsen
from model_core.synthetic.series import Edition

_TINTS = (250, 200, 195), (245, 165, 160), (165, 165, 165), (205, 205, 205), (225, 185, 225), (250, 195, 150)
_BLOTS = (255, 255, 255), (255, 255, 255), (15, 15, 15), (110, 75, 40), (170, 130, 70), (120, 120, 120), (40, 45, 90)


def veiled(rng: Generator, edition: Edition, kind: str, at: NDArray[Any] | None = None) -> Edition:
    """The edition with one veil over `at`, or anywhere. Its labels still say what stands there."""
    height, width = edition.labels.shape
    centre = rng.uniform(0, [width, height]) if at is None else at
    image, area = {"tint": _tint, "lettering": _name, "damage": _damage}[kind](rng, edition, centre)
    veils = (edition.veils | area << VEILS.index(kind)).astype(np.uint8)
    return replace(edition, image=image.clip(0, 255).astype(np.uint8), veils=veils)


def _patch(rng: Generator, shape: tuple[int, ...], centre: NDArray[Any], radius: float) -> NDArray[np.uint8]:
    outline: NDArray[Any] = blob(rng, centre, radius)
    if rng.random() < 0.4:
        turn = rng.choice([0, rng.uniform(0, 90)])
        outline = cv2.boxPoints((centre.tolist(), (radius * rng.uniform(1.2, 2.2, 2)).tolist(), turn))
    return np.asarray(cv2.fillPoly(np.zeros(shape, np.uint8), [outline.astype(np.int32)], 1), np.uint8)


def _without_buildings(edition: Edition, area: NDArray[Any]) -> NDArray[Any]:
    erased = cv2.dilate((edition.labels > 0).astype(np.uint8), np.ones((5, 5))) & area
    paper = np.percentile(edition.image[::8, ::8], 75, axis=(0, 1))
    return np.where(erased[..., None], paper, edition.image).astype(np.float32)


def _tint(rng: Generator, edition: Edition, centre: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    area = _patch(rng, edition.labels.shape, centre, rng.uniform(40, 240))
    colour = _TINTS[rng.integers(len(_TINTS))] + rng.normal(0, 4, 3) + rng.normal(0, 10)
    y, x = np.indices(area.shape)
    cover: NDArray[Any] = area * (1 + rng.uniform(0, 0.25) * noise(rng, area.shape, rng.uniform(1.5, 4)))
    if rng.random() < 0.35:  # A screen of lines or dots.
        angle, pitch = rng.uniform(0, np.pi), rng.uniform(3, 7)
        for way in (heading(angle), heading(angle + np.pi / 2))[: rng.integers(1, 3)]:
            cover = cover * (1 + rng.uniform(0.4, 1) * np.sin((x * way[0] + y * way[1]) * 2 * np.pi / pitch))
    streets = np.zeros_like(area)
    if rng.random() < 0.6:
        angle, gauge = rng.uniform(0, np.pi), rng.uniform(2, 9)
        for way in (heading(angle), heading(angle + np.pi / 2)):
            across = (x * way[0] + y * way[1]) % rng.uniform(22, 75)
            streets = np.maximum(streets, np.where(across < 2, 1, 2) * (across < gauge) + (abs(across - gauge) < 1))
    page = _without_buildings(edition, area) * (1 - cover[..., None] * (1 - colour.clip(0, 255) / 255))
    casing = cv2.GaussianBlur(((streets % 2) * area).astype(np.float32), (0, 0), 0.5 * edition.style.scan_pixel)
    return page * (1 - casing[..., None] * rng.uniform(0.4, 0.9)), area


def _name(rng: Generator, edition: Edition, centre: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    word = coarsen(typeset(rng, edition.style))
    place = np.c_[np.eye(2), np.rint(centre - np.array(word.shape[::-1]) / 2)]
    ink = cv2.warpAffine(word, place, edition.labels.shape[::-1])
    area = word_area(ink)
    cover = cv2.GaussianBlur(ink / np.float32(255), (0, 0), 0.5 * edition.style.scan_pixel)[..., None]
    colour = np.array(edition.style.inks[rng.choice(["black", "purple", "red"], p=[0.9, 0.05, 0.05])])
    return _without_buildings(edition, area) * (1 - cover * (1 - colour / 255)), area


def _damage(rng: Generator, edition: Edition, centre: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """A hole, a tear, a blot or a patch of mould."""
    area = _patch(rng, edition.labels.shape, centre, rng.uniform(35, 170))
    colour = np.array(_BLOTS[rng.integers(len(_BLOTS))], np.float32)
    if rng.random() < 0.3 and colour[0] > 150:  # A dark band with straight sides would be a long hall.
        tear = wander(rng, centre, rng.uniform(0, 6.3), 500, 0.05).astype(np.int32)
        area = np.asarray(cv2.polylines(area * 0, [tear], False, 1, int(rng.uniform(16, 45))), np.uint8)
    mottle = rng.choice([0, 0, 8, 45]) * noise(rng, area.shape, int(rng.choice([1, 3, 12])))
    cover = cv2.GaussianBlur(area.astype(np.float32), (0, 0), rng.choice([0.5, 2, 5]))[..., None]
    return edition.image * (1 - cover) + (colour + mottle[..., None]) * cover, area


def blanked(rng: Generator, edition: Edition, at: NDArray[Any] | None = None) -> Edition:
    """With a patch of the paper's own colour: a legend inside the map, another sheet's margin, or faded ink."""
    height, width = edition.labels.shape
    area = _patch(rng, (height, width), rng.uniform(0, [width, height]) if at is None else at, rng.uniform(60, 220))
    paper = np.percentile(edition.image[::8, ::8], 85, axis=(0, 1)) * rng.uniform(0.94, 1.02)
    page: NDArray[Any] = paper + edition.style.grain * noise(rng, area.shape, edition.style.scan_pixel)[..., None] / 2
    if rng.random() < 0.4:
        page += (edition.image - paper) * rng.uniform(0, 0.08)
    elif rng.random() < 0.6:
        page *= 1 - 0.7 * (area - cv2.erode(area, np.ones((4, 4), np.uint8)))[..., None]
        for at in rng.uniform(0, [width, height], (rng.integers(8), 2)):
            page = _name(rng, replace(edition, image=page, labels=edition.labels * 0), at)[0]
    image = np.where(area[..., None], page.clip(0, 255), edition.image).astype(np.uint8)
    return replace(edition, image=image, veils=(edition.veils | area << VEILS.index("damage")).astype(np.uint8))


def with_open_ground(rng: Generator, edition: Edition) -> Edition:
    """With a wide stretch of water or bare paper. It is as blank as a hole, and does show that nothing stands there."""
    area = _patch(rng, edition.labels.shape, rng.uniform(0, len(edition.labels), 2), rng.uniform(90, 400))
    wash = np.array([(255, 255, 255), edition.style.inks["water"], (238, 232, 205), (130, 225, 245)][rng.integers(4)])
    grain = rng.choice([0, 1, 2]) * edition.style.grain * noise(rng, area.shape, edition.style.scan_pixel)
    ground = wash / 255 * edition.style.paper + grain[..., None]
    if edition.style.grey:
        ground = np.mean(edition.style.paper) + grain[..., None]
    image = np.where(area[..., None], ground.clip(0, 255), edition.image).astype(np.uint8)
    return replace(edition, image=image, labels=edition.labels * (area == 0), veils=edition.veils * (area == 0))


def displaced(rng: Generator, edition: Edition, offset_px: float, warp_px: float) -> tuple[Edition, NDArray[Any]]:
    """The edition as it is drawn `offset_px` from its place, and warped smoothly by up to `warp_px` more.

    Also gives, for each pixel of the image, how far right of and below its true place it lies.
    """
    height, width = edition.labels.shape
    places = np.indices((height, width), np.float32)[::-1].transpose(1, 2, 0)
    warp = np.zeros_like(places)
    for axis, _ in np.ndindex(2, 3):
        wave = heading(rng.uniform(0, 6.3)) * 2 * np.pi / (max(width, height) * rng.uniform(0.6, 2))
        warp[..., axis] += np.sin(places @ wave + rng.uniform(0, 6.3))
    field = offset_px * heading(rng.uniform(0, 6.3)) + warp * warp_px / np.linalg.norm(warp, axis=-1).max()
    source = (places - field).astype(np.float32)
    image = cv2.remap(edition.image, source, None, cv2.INTER_CUBIC, borderValue=edition.style.paper)
    return replace(edition, image=np.asarray(image, np.uint8)), field
