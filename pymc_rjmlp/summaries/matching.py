"""Which of a draw's active SNPs stands for which signal. On arrays, with no labels.

A cell is one SNP (or one group of exact copies) active in one draw. A signal takes at most one cell
from each draw, so the share of draws in which it has one is the probability that it exists.
"""

from collections.abc import Callable

import numpy as np

SURE = 0.95
_FAINT = 0.2
_RARE, _MAX_MISSES = 0.01, 6
_N_CENTRES = 6
Correlation = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _best_of_each(key: np.ndarray, value: np.ndarray) -> np.ndarray:
    """For each distinct key, the place of its largest value."""
    best = np.full(key.max(initial=0) + 1, -np.inf)
    np.maximum.at(best, key, value)
    places, winner = np.flatnonzero(value == best[key]), np.full(len(best), -1)
    winner[key[places]] = places
    return winner[winner >= 0]


def match_signals(
    draw: np.ndarray, snp: np.ndarray, n_draws: int, correlation: Correlation, reach: float
) -> np.ndarray:
    """Each cell's signal, or −1. SNPs are numbered from 0, and `correlation` gives their |r|.

    reach: the least |r| with a signal's centre at which a SNP may stand in for it.
    """
    everyone = np.arange(snp.max(initial=-1) + 1)

    def nearest(r: np.ndarray, free: np.ndarray) -> np.ndarray:
        near = np.flatnonzero(free & (r >= reach)[snp])
        return near[_best_of_each(draw[near], r[snp[near]])]

    centres, misses, free = [], 0, np.ones(len(snp), bool)
    while misses < _MAX_MISSES and np.count_nonzero(np.bincount(draw[free])) >= _FAINT * n_draws:
        left = np.bincount(snp[free])
        seed = np.atleast_1d(left.argmax())
        r = correlation(seed, everyone)[0]
        r[seed] = 1.0
        cells = nearest(r, free)
        if len(cells) >= _FAINT * n_draws:
            # The most frequent SNP may lie at the edge of a cloud of rarer ones.
            counts = np.bincount(snp[cells], minlength=len(everyone))
            seen = np.flatnonzero(counts)
            top = seen[np.argsort(-counts[seen], kind="stable")[:_N_CENTRES]]
            centre = top[[(correlation(top, seen) @ counts[seen]).argmax()]]
            if centre != seed:
                r = correlation(centre, everyone)[0]
                cells = nearest(r, free)
            centres.append(r)
        elif left.max() < max(_RARE * n_draws, 2):  # what is left is nearly all scattered noise
            misses += 1
        free[cells] = False

    signal = np.full(len(snp), -1)
    if not centres:
        return signal
    # Found one by one, an uncertain signal would have taken cells that a later one fits better.
    closeness, has = np.array(centres).T, np.zeros((n_draws, len(centres)), bool)
    waiting = np.arange(len(snp))
    while len(waiting):
        open_to = closeness[snp[waiting]] * ~has[draw[waiting]]
        choice, r = open_to.argmax(axis=1), open_to.max(axis=1)
        waiting, choice, r = (array[r >= reach] for array in (waiting, choice, r))
        won = _best_of_each(draw[waiting] * len(centres) + choice, r)
        signal[waiting[won]], has[draw[waiting[won]], choice[won]] = choice[won], True
        waiting = np.delete(waiting, won)
    # Two doubtful signals that stand in for each other are one likely signal and a remainder.
    probability = has.mean(axis=0)
    doubtful = [s for s in np.argsort(-probability, kind="stable") if probability[s] < SURE]
    signal[np.isin(signal, doubtful)] = -1
    for s in doubtful:
        signal[nearest(centres[s], signal < 0)] = s
    return signal


def rank_members(
    score: np.ndarray, group: np.ndarray, draw: np.ndarray, member: np.ndarray, n_draws: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order in which members enter a set, and the set's coverage before and after each.

    Members of one `group` with like scores enter together, so that chance never splits a tie.
    (draw, member) lists who is active when; coverage is the share of draws with any of the set.
    """
    top = np.zeros(group.max() + 1)
    np.maximum.at(top, group, score)
    tie = np.where(score >= top[group] / 2, group, len(top) + np.arange(len(group)))
    mean = np.bincount(tie, score)[tie] / np.bincount(tie)[tie]
    order = np.lexsort((-score, tie, -mean))
    step = np.empty(len(order), np.int64)
    step[order] = np.cumsum(np.diff(tie[order], prepend=tie[order[0]]) != 0)
    first = np.full(n_draws, len(order))
    np.minimum.at(first, draw, step[member])
    covered = np.concatenate([[0], np.cumsum(np.bincount(first, minlength=len(order)))]) / n_draws
    return order, covered[step[order]], covered[step[order] + 1]
