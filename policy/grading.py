"""Graded autonomy: the level that a confidence gives, and how thresholds learn from feedback.

Grading applies only to what an `allow` rule has let through, and it can only add a requirement.
"""

from dataclasses import dataclass, replace
from typing import Literal

from signoff.model.ruling import CONFIDENT, DOUBTFUL, Grading, Level, LevelThresholds, Ruling

DEFAULTS: LevelThresholds = {"silent": 0.9, "notify": 0.7, "confirm": 0.5}
BOUNDS: dict[Level, tuple[float, float]] = {
    "silent": (0.8, 0.95),
    "notify": (0.6, 0.85),
    "confirm": (0.3, 0.6),
}
FEWEST_SAMPLES = 10
MOST_SAMPLES = 50  # older ones are forgotten, so that a long good record can't hide a bad week
_TOLERATED_PERCENT = 30

FeedbackSample = Literal["confident_but_wrong", "doubtful_but_right", "fitting"]


def level_of(confidence: float | None, thresholds: LevelThresholds) -> Level:
    reached = (level for level in BOUNDS if level in thresholds and (confidence or 0) >= thresholds[level])
    return "escalate" if confidence is None else next(reached, "escalate")


def graded(ruling: Ruling, confidence: float | None, thresholds: LevelThresholds) -> Ruling:
    level = level_of(confidence, thresholds)
    return at_level(ruling, level).model_copy(update={"thresholds": thresholds})


def at_level(ruling: Ruling, level: Level | None) -> Ruling:
    requirements = (ruling.grading.demand,) if ruling.grading and level in DOUBTFUL else ()
    return ruling.model_copy(update={"level": level, "demands": requirements})


def sample_of(level: Level, right: bool) -> FeedbackSample:
    if right == (level in CONFIDENT):
        return "fitting"
    return "doubtful_but_right" if right else "confident_but_wrong"


@dataclass(frozen=True)
class Learned:
    thresholds: LevelThresholds
    samples: tuple[FeedbackSample, ...] = ()  # since the last move


def learn(
    learned: Learned, sample: FeedbackSample, grading: Grading
) -> tuple[Learned, FeedbackSample | None]:
    """Add a sample, and say why if the thresholds move. A move clears the samples, even at a bound."""
    samples = (*learned.samples, sample)[-MOST_SAMPLES:]
    causes: tuple[tuple[FeedbackSample, int], ...] = (("confident_but_wrong", 1), ("doubtful_but_right", -1))
    for cause, sign in causes if len(samples) >= FEWEST_SAMPLES else ():
        if 100 * samples.count(cause) > _TOLERATED_PERCENT * len(samples):
            moved = _moved(learned.thresholds, sign * grading.learning_rate, grading.thresholds)
            return Learned(moved), cause
    return replace(learned, samples=samples), None


def _moved(present: LevelThresholds, step: float, configured: LevelThresholds) -> LevelThresholds:
    moved: LevelThresholds = {}
    for level, (lowest, highest) in BOUNDS.items():
        if level in present:
            # A value that was configured beyond a bound is its own bound on that side.
            lowest, highest = min(lowest, configured[level]), max(highest, configured[level])
            moved[level] = min(max(round(present[level] + step, 9), lowest), highest, *moved.values())
    return moved
