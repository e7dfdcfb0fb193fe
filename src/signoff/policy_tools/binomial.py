"""The exact one-sided (Clopper-Pearson) upper confidence bound on a share."""

from math import exp, lgamma, log, log1p


def upper_bound(hits: int, trials: int, alpha: float) -> float:
    """The share at which so few hits, or fewer, have the probability `alpha`."""
    if hits >= trials:
        return 1.0
    ways = [lgamma(trials + 1) - lgamma(k + 1) - lgamma(trials - k + 1) for k in range(hits + 1)]
    low, high = 0.0, 1.0
    for _ in range(45):
        share = (low + high) / 2
        hit, miss = log(share), log1p(-share)
        chance = sum(exp(way + k * hit + (trials - k) * miss) for k, way in enumerate(ways))
        low, high = (share, high) if chance > alpha else (low, share)
    return high
