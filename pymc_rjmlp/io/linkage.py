"""Filling a cross's missing markers from their neighbours on the chromosome."""

import numpy as np

ERROR = 1e-4
# A call is the set of dosages that it allows, as bits.
AA, AB, BB, UNKNOWN = 1, 2, 4, 7


def fill_markers(
    calls: np.ndarray, cm: np.ndarray, states: tuple[int, ...], expansion: float = 1.0
) -> np.ndarray:
    """Dosages for markers x individuals: the call if there is one, else its expectation.

    A hidden Markov chain over `states`, the dosages that can occur, with Haldane's map function.
    `expansion` is the map's growth by inbreeding (2 under selfing, 4 under sib mating). Where
    `cm` is NaN, recombination is estimated from the two markers' calls.
    """
    dosages = np.select([calls == AA, calls == AB, calls == BB], [0.0, 1.0, 2.0], np.nan)
    if not np.isnan(dosages).any():
        return dosages
    r = 0.5 * (1 - np.exp(-np.abs(np.diff(cm)) / 50))
    r = expansion * r / (1 + 2 * (expansion - 1) * r)
    steps = np.abs(np.diff(dosages, axis=0)) / (states[-1] - states[0])
    estimate = (np.nansum(steps, axis=1) + 0.5) / (np.isfinite(steps).sum(axis=1) + 1)
    r = np.where(np.isnan(r), estimate, r).clip(1e-8, 0.5)
    s = 1 - r
    if len(states) == 3:
        prior = np.array([0.25, 0.5, 0.25])
        rows = [[s * s, 2 * r * s, r * r], [r * s, s * s + r * r, r * s], [r * r, 2 * r * s, s * s]]
    else:
        prior, rows = np.array([0.5, 0.5]), [[s, r], [r, s]]
    moves = np.moveaxis(np.array(rows), 2, 0)
    emission = np.where(calls[:, :, None] >> np.array(states, dtype=np.uint8) & 1, 1.0, ERROR)
    posterior = np.empty_like(emission)
    for j in range(len(calls)):
        forward = (posterior[j - 1] @ moves[j - 1] if j else prior) * emission[j]
        posterior[j] = forward / forward.sum(axis=1, keepdims=True)
    backward = np.ones_like(emission[0])
    for j in range(len(calls) - 2, -1, -1):
        backward = (backward * emission[j + 1]) @ moves[j].T
        backward /= backward.sum(axis=1, keepdims=True)
        posterior[j] *= backward
    expected = posterior @ np.array(states) / posterior.sum(axis=2)
    return np.where(np.isnan(dosages), expected, dosages)
