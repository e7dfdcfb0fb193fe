"""A seeded simulation, not a measurement: cards saved against wrong actions let through.

    python benchmarks/autonomy.py

Made-up agents propose actions that policy allows. Each is right with some chance, and the agent reports that
chance with noise and a bias. The levels and the learning are Signoff's own code. The people are simulated:
they stop every wrong action that they are asked about, and their feedback is true.
"""

import random
from statistics import mean

from signoff.model.ruling import CONFIDENT, Grading, Requirement
from signoff.policy.grading import DEFAULTS, Learned, learn, level_of, sample_of

ACTIONS, SEEDS = 5_000, range(20)
AUDITED_SHARE = 0.1  # reviewing what ran unasked costs a card too
EVENLY, UNEVENLY = "Learned, grading 10% of all", "Learned, also grading all that was asked"
SETTINGS = Grading(
    thresholds=DEFAULTS, learning_rate=0.05, over_budget="wait", demand=Requirement(role="lead")
)

# The two shapes of a beta distribution of the chance to be right, and the bias of the reported confidence.
AGENTS = {
    "Calibrated": (8, 2, 0.0),
    "Underconfident": (12, 1, -0.3),
    "Overconfident": (3, 3, 0.3),
}


def run(agent: tuple[int, int, float], way: str, seed: int) -> tuple[int, int]:
    """Cards, and wrong actions that ran. Every way gets the same actions for a seed."""
    chance, (alpha, beta, bias) = random.Random(seed), agent
    learned, cards, wrong = Learned(DEFAULTS), 0, 0
    for _ in range(ACTIONS):
        odds = chance.betavariate(alpha, beta)
        confidence = min(max(odds + bias + chance.gauss(0, 0.05), 0), 1)
        right, sampled = chance.random() < odds, chance.random() < AUDITED_SHARE
        level = level_of(confidence, learned.thresholds)
        asked = way == "Ask always" or level not in CONFIDENT
        graded = (way == EVENLY and sampled) or (way == UNEVENLY and (sampled or asked))
        cards += asked or graded
        wrong += not (asked or right)
        if graded:
            learned, _ = learn(learned, sample_of(level, right), SETTINGS)
    return cards, wrong


print("| Agent | Way | Cards saved | Wrong actions let through |\n|---|---|---|---|")
for name, agent in AGENTS.items():
    for way in ("Ask always", "Fixed", EVENLY, UNEVENLY):
        cards, wrong = map(mean, zip(*(run(agent, way, seed) for seed in SEEDS), strict=True))
        print(f"| {name} | {way} | {1 - cards / ACTIONS:.0%} | {wrong / ACTIONS:.1%} |")
