"""The posterior weight of adding each pattern of a block to the current structure."""

import numpy as np

from pymc_rjmlp.kernels.columns import Gram, entries
from pymc_rjmlp.kernels.evidence import log_evidence
from pymc_rjmlp.kernels.jit import NEVER, as_int, inlined, inner
from pymc_rjmlp.kernels.state import GAIN, LOG_PRIOR, RANK_GAIN, Block, Chain, Menu, Structure
from pymc_rjmlp.kernels.structure import DEPENDENT, compute_cross


@inner
def load_block(chain: Chain, n_patterns: int) -> None:
    """Make the first `n_patterns` of `block.pattern` the block."""
    block, menu, response = chain.block, chain.menu, chain.response
    patterns, columns, log_prior = block.pattern, block.column, block.work[LOG_PRIOR]
    for i in range(n_patterns):
        log_prior[i] = menu.log_weight[patterns[i]]
        block.candidate[i] = menu.candidate[patterns[i]]
    n_entries = n_patterns
    if len(menu.column) == len(menu.candidate):
        for i in range(n_patterns):
            columns[i] = menu.column[patterns[i]]
    else:
        n_entries = 0
        for i in range(n_patterns):
            for place in range(menu.start[patterns[i]], menu.start[patterns[i] + 1]):
                columns[np.uint64(n_entries)] = menu.column[np.uint64(place)]
                n_entries += 1
    version, n_stale = response.now.version, 0
    for e in range(n_entries):
        n_stale += response.stamp[columns[e]] != version
        block.given[0, e] = chain.gram.norm[columns[e]]
    for e in range(n_entries if n_stale else 0):
        if response.stamp[columns[e]] != version:
            compute_cross(chain.gram, response, as_int(columns[e]))
    for j in range(len(response.weighted)):
        for e in range(n_entries):
            block.given[1 + j, e] = response.cross[columns[e], j]
    block.n.effort += 50 + 4 * n_entries
    block.n.patterns, block.n.entries, block.n.solved = n_patterns, n_entries, 0


@inner
def load_range(chain: Chain, low: int, high: int, patterns: np.ndarray) -> None:
    """Make `patterns[low:high]` the block."""
    for i in range(high - low):
        chain.block.pattern[i] = patterns[np.uint64(low + i)]
    load_block(chain, high - low)


@inlined
def _subtract(out: np.ndarray, rows: np.ndarray, factors: np.ndarray, d: int, m: int) -> None:
    """out[:m] −= factors[:d] @ rows[:d, :m], four rows at a time to spare loads and stores."""
    for quad in range(d // 4):
        i = 4 * quad
        a, b, c, f = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for e in range(m):
            out[e] -= a * rows[i, e] + b * rows[i + 1, e] + c * rows[i + 2, e] + f * rows[i + 3, e]
    for i in range(d - d % 4, d):
        a = factors[i]
        for e in range(m):
            out[e] -= a * rows[i, e]


@inlined
def _project_block(gram: Gram, state: Structure, block: Block) -> None:
    """Bring `solved` up to the current basis, and fill `left`."""
    m, rank, solved = block.n.entries, state.n.rank, block.solved
    block.n.effort += 300 + m * ((rank - block.n.solved) * (1 + rank / 24) + 6)
    block.n.effort += m * rank * len(block.left) / 8
    for i in range(block.n.solved, rank):
        row = solved[i]
        entries(gram, state.basis[i], block.column, m, row)
        _subtract(row, solved, state.cholesky[i], i, m)
        inverse = 1.0 / state.cholesky[i, i]
        for e in range(m):
            row[e] *= inverse
    block.n.solved = rank
    for j in range(len(block.left)):
        for e in range(m):
            block.left[j, e] = block.given[j, e]
    variance, cross = block.left[0], block.left[1]
    for i in range(rank):
        row, factor = solved[i], state.fitted[i, 0]
        for e in range(m):
            variance[e] -= row[e] * row[e]
            cross[e] -= row[e] * factor
    for j in range(1, state.fitted.shape[1]):
        _subtract(block.left[1 + j], solved, state.fitted[:, j], rank, m)


@inlined
def _gain_of_columns(block: Block) -> None:
    """What each one-column pattern adds to y'Py and to the rank."""
    m, gain, rank_gain = block.n.entries, block.work[GAIN], block.work[RANK_GAIN]
    for e in range(m):
        gain[e] = 0.0
    for j in range(1, len(block.left)):
        for e in range(m):
            gain[e] += block.left[j, e] * block.left[j, e]
    for e in range(m):
        variance = block.left[0, e]
        is_new = variance > DEPENDENT * block.given[0, e] + 1e-300
        rank_gain[e] = 1.0 if is_new else 0.0
        gain[e] = gain[e] * rank_gain[e] / (variance if is_new else 1.0)


@inner
def _gain_of_patterns(menu: Menu, block: Block, rank: int) -> None:
    """The same for patterns of any width, by a small Cholesky factor of each one's residual."""
    small, left, solved = block.small, block.left, block.solved
    first = 0
    for i in range(block.n.patterns):
        pattern = block.pattern[i]
        width = menu.start[pattern + 1] - menu.start[pattern]
        within = menu.within_start[pattern]
        gain = rank_gain = 0.0
        for a in range(width):
            e = np.uint64(first + a)
            variance = left[0, e]
            for b in range(a):
                other = np.uint64(first + b)
                cross = menu.within[np.uint64(within)]
                within += 1
                for row in range(rank):
                    cross -= solved[row, e] * solved[row, other]
                for c in range(b):
                    cross -= small[a, c] * small[b, c]
                small[a, b] = cross * small[b, b]  # the diagonal holds reciprocals
                variance -= small[a, b] ** 2
            is_new = variance > DEPENDENT * block.given[0, e] + 1e-300
            small[a, a] = 1.0 / np.sqrt(variance) if is_new else 0.0
            rank_gain += is_new
            for j in range(1, len(left)):
                cross = left[j, e]
                for b in range(a):
                    cross -= small[a, b] * left[j, np.uint64(first + b)]
                left[j, e] = cross * small[a, a]
                gain += left[j, e] ** 2
        block.work[GAIN, i], block.work[RANK_GAIN, i] = gain, rank_gain
        first += width
    block.n.effort += first * (10 + rank)


@inner
def scan(chain: Chain, out: np.ndarray, log_shift: float) -> float:
    """Write log prior weight + log evidence + `log_shift` of the structure plus each pattern.

    The size prior is the caller's, since it is the same for all. Returns the largest value.
    """
    state, block, prior = chain.structure, chain.block, chain.prior
    _project_block(chain.gram, state, block)
    if block.n.entries == block.n.patterns:
        _gain_of_columns(block)
    else:
        _gain_of_patterns(chain.menu, block, state.n.rank)
    penalty, power, scale = prior.penalty, prior.power, prior.scale
    rank, explained, work, n = float(state.n.rank), state.n.explained, block.work, block.n.patterns
    for i in range(n):
        out[i] = NEVER if state.taken[block.candidate[i]] else work[LOG_PRIOR, i] + log_shift
    for i in range(n):
        fit = explained + work[GAIN, i]
        out[i] += log_evidence(penalty, power, scale, rank + work[RANK_GAIN, i], fit)
    best = 4 * NEVER
    for i in range(n):  # in a loop of its own, since it keeps the one above from vectorising
        best = out[i] if out[i] > best else best
    return best
