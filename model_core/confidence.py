"""The probability that a track is a real building."""

from math import log
from statistics import fmean

from scipy.special import expit

from model_core.evidence import Evidence
from model_core.paper import VEILS
from model_core.tracks import Track

# Logistic fits on synthetic series: `python -m benchmarks.calibration --first-seed 0 --fit --model NAME`.
TRACKER_WEIGHTS = {
    "one": -4.37,
    "best_detection": 1.86,
    "mean_detection": 6.56,
    "presence": 0.25,
    "sightings": 0.63,
    "denied": -2.03,
    "fleeting": -2.21,
    "uncontested": -0.29,
    "ink": -5.05,
    "lettering": -3.31,
    "patch": -7.28,
}
READER_WEIGHTS = {
    "one": -4.45,
    "best_detection": 2.93,
    "mean_detection": 5.1,
    "sightings": 0.4,
    "denied": -1.63,
    "fleeting": -2.42,
    "ink": -3.5,
    "lettering": -1.45,
    "patch": -2.18,
}
_HALL_PX = 400  # A patch of tint or a blot can pass for a doubtful building of more than this area.
_PLAIN_SCORE = 0.65
_MOST_PRESENCE, _MOST_SIGHTINGS = 8, 4  # Clutter is reprinted too, so more of either proves little.


def _is_plain(track: Track) -> bool:
    """Whether it is a house that two editions leave no doubt of, whatever lies over it."""
    return sum(track.detected[e] >= _PLAIN_SCORE and f.area < 2 * _HALL_PX for e, f in track.footprints.items()) > 1


def traits(track: Track, evidence: Evidence) -> dict[str, float]:
    shown = sorted(track.footprints)
    best = max(shown, key=track.detected.__getitem__)
    absent = set(range(len(evidence.frames))) - set(shown) - set(track.unknown)
    halls = track.footprints[best].area / _HALL_PX
    veils = dict.fromkeys(VEILS, 0.0) if _is_plain(track) else evidence.veil_shares(track.footprints[best], best)
    return {
        "one": 1,
        "best_detection": track.detected[best],
        "mean_detection": fmean(track.detected[edition] for edition in shown),
        "presence": min(fmean(track.presence[edition] for edition in shown), _MOST_PRESENCE),
        "sightings": log(min(len(shown), _MOST_SIGHTINGS)),
        # Editions that contradict it count against it, and most when they lie on both sides of a short life.
        "denied": len(absent) / (len(absent) + len(shown)),
        "fleeting": float(bool(absent) and min(absent) < shown[0] and max(absent) > shown[-1]) / len(shown),
        "uncontested": float(len(shown) == 1 and not absent),
        "ink": [*track.unknown.values()].count("ink") / (len(track.unknown) + len(shown)),
        "lettering": veils["lettering"],
        "patch": max(veils["tint"], veils["damage"]) * (1 - track.detected[best]) * log(max(halls, 1)),
    }


def confidence(traits: dict[str, float], weights: dict[str, float]) -> float:
    return float(expit(sum(weight * traits[name] for name, weight in weights.items())))
