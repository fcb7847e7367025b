"""Columns of the design and their cross-products, computed on demand from packed genotypes."""

from typing import NamedTuple

import numpy as np

from pymc_rjmlp.kernels.arithmetic import popcount
from pymc_rjmlp.kernels.jit import as_int, inlined, inner, kernel
from pymc_rjmlp.kernels.pointers import by_reference

_ONE = np.uint64(1)


class Sources(NamedTuple):
    """What columns are made of. Sources number the rows of `calls`, then those of `dense`.

    calls: (n_packed, 2, n_words) bit planes: 0 is (0, 0), 1 is (1, 0), 2 is (1, 1), missing (0, 1).
    mean: (n_packed,) stands in for a missing call, and is the origin of the column's effect.
    dense: (n_dense, n_individuals), centred.
    factors: (n_columns, 2): a source and −1, or two dense sources whose product is the column.
    """

    calls: np.ndarray
    mean: np.ndarray
    dense: np.ndarray
    factors: np.ndarray


class Gram(NamedTuple):
    """Cross-products x'Wx among one set of individuals, with the covariates projected out.

    weight: (n_individuals,) the diagonal of W; `mask` has its nonzero places as bits.
    gaps: (n_packed,) whether a source has a missing call under the mask.
    loading: (n_columns, n_covariates) on a W-orthonormal basis of the covariates.
    norm: (n_columns,) each column's own cross-product; zero if it does not vary.
    tags, cache: a direct-mapped cache. Entry (a, b) lives at (a·stride + b) mod its size, so that
        a row is contiguous and nothing is ever evicted in bulk.
    buffer: (2, 64·n_words) unpacked columns; `loaded[0]` is the one held, weighted, in the first.
    """

    sources: Sources
    weight: np.ndarray
    mask: np.ndarray
    gaps: np.ndarray
    loading: np.ndarray
    norm: np.ndarray
    tags: np.ndarray
    cache: np.ndarray
    stride: int
    buffer: np.ndarray
    loaded: np.ndarray


@inner
def unpack(sources: Sources, column: int, out: np.ndarray) -> None:
    """Write a column's values into `out`, which is padded to whole words. Calls stay uncentred."""
    first, second = sources.factors[column, 0], sources.factors[column, 1]
    n_packed, dense = len(sources.calls), sources.dense
    if first < n_packed:
        mean = sources.mean[first]
        for word in range(sources.calls.shape[2]):
            low, high = sources.calls[first, 0, word], sources.calls[first, 1, word]
            for bit in range(64):
                place = _ONE << np.uint64(bit)
                if low & place:
                    value = 2.0 if high & place else 1.0
                else:
                    value = mean if high & place else 0.0
                out[np.uint64(64 * word + bit)] = value
    elif second < 0:
        for i in range(dense.shape[1]):
            out[i] = dense[first - n_packed, i]
    else:
        for i in range(dense.shape[1]):
            out[i] = dense[first - n_packed, i] * dense[second - n_packed, i]


@inlined
def dot(left: np.ndarray, right: np.ndarray, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += left[i] * right[i]
    return total


@inlined
def _count_products(gram: Gram, a: int, b: int) -> float:
    """Σ x_a·x_b over the mask, by counting bits."""
    calls, mask = gram.sources.calls, gram.mask
    called = 0
    for w in range(len(mask)):
        one_a, one_b = calls[a, 0, w] & mask[w], calls[b, 0, w]
        two_a, two_b = calls[a, 1, w] & one_a, calls[b, 1, w] & one_b
        called += popcount(one_a & one_b) + popcount((one_a & two_b) ^ (two_a & one_b))
        called += 3 * popcount(two_a & two_b)
    if not (gram.gaps[a] or gram.gaps[b]):
        return float(called)
    b_where_a_missing = a_where_b_missing = both_missing = 0
    for w in range(len(mask)):
        one_a, one_b = calls[a, 0, w], calls[b, 0, w]
        gap_a, gap_b = calls[a, 1, w] & ~one_a & mask[w], calls[b, 1, w] & ~one_b & mask[w]
        b_where_a_missing += popcount(gap_a & one_b) + popcount(gap_a & one_b & calls[b, 1, w])
        a_where_b_missing += popcount(gap_b & one_a) + popcount(gap_b & one_a & calls[a, 1, w])
        both_missing += popcount(gap_a & gap_b)
    mean_a, mean_b = gram.sources.mean[a], gram.sources.mean[b]
    filled = mean_a * b_where_a_missing + mean_b * a_where_b_missing
    return called + filled + mean_a * mean_b * both_missing


@inner
def compute_entry(gram: Gram, a: int, b: int) -> float:
    """The projected cross-product of columns a and b. Runs that keep `a` fixed are fastest."""
    sources = gram.sources
    n_packed, n = len(sources.calls), len(gram.weight)
    source_a, source_b = sources.factors[a, 0], sources.factors[b, 0]
    if source_a < n_packed and source_b < n_packed:
        total = _count_products(gram, source_a, source_b)
    else:
        held = gram.buffer[0]
        if gram.loaded[0] != a:
            unpack(sources, a, held)
            for i in range(n):
                held[i] *= gram.weight[i]
            gram.loaded[0] = a
        if source_b >= n_packed and sources.factors[b, 1] < 0:
            other = sources.dense[source_b - n_packed]
        else:
            other = gram.buffer[1]
            unpack(sources, b, other)
        total = dot(held, other, n)
    return total - dot(gram.loading[a], gram.loading[b], gram.loading.shape[1])


@inlined
def entry(gram: Gram, a: int, b: int) -> float:
    """`compute_entry` through the cache."""
    slot = np.uint64((a * gram.stride + b) & (len(gram.tags) - 1))
    if gram.tags[slot] != a + 1:
        gram.cache[slot] = compute_entry(gram, as_int(a), as_int(b))
        gram.tags[slot] = a + 1
    return gram.cache[slot]


@inner
def entries(gram: Gram, a: int, columns: np.ndarray, n: int, out: np.ndarray) -> None:
    """out[:n] = the entries of `a` with `columns`. The usual case, all cached, has no branches."""
    start, wrap = np.uint64(a * gram.stride), np.uint64(len(gram.tags) - 1)
    tags, cache, n_missed = gram.tags, gram.cache, 0
    if gram.stride == len(gram.norm):  # no entries share a slot, so only a zero can be missing
        for e in range(n):
            out[e] = cache[start + columns[e]]
        for e in range(n):
            n_missed += out[e] == 0
    else:
        for e in range(n):
            slot = (start + columns[e]) & wrap
            n_missed += tags[slot] != a + 1
            out[e] = cache[slot]
    for e in range(n if n_missed else 0):
        out[e] = entry(gram, a, as_int(columns[e]))


@kernel
def project_columns(whole_gram: Gram, weighted_basis: np.ndarray) -> None:
    """Fill `gaps`, `loading` and `norm`, given W·Q as (n_covariates, n_individuals)."""
    gram = by_reference(whole_gram)
    calls, values, n = gram.sources.calls, gram.buffer[1], len(gram.weight)
    for source in range(len(calls)):
        missing = np.uint64(0)
        for w in range(len(gram.mask)):
            missing |= calls[source, 1, w] & ~calls[source, 0, w] & gram.mask[w]
        gram.gaps[source] = missing != 0
    for column in range(len(gram.norm)):
        unpack(gram.sources, column, values)
        total = 0.0
        for i in range(n):
            total += values[i] * values[i] * gram.weight[i]
        left = total
        for j in range(len(weighted_basis)):
            gram.loading[column, j] = dot(values, weighted_basis[j], n)
            left -= gram.loading[column, j] ** 2
        gram.norm[column] = left if left > 1e-10 * total else 0.0


@kernel
def cross_products(whole_gram: Gram, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out[i] = the projected cross-product of columns left[i] and right[i]."""
    gram = by_reference(whole_gram)
    for i in range(len(out)):
        out[i] = compute_entry(gram, left[i], right[i])


@kernel
def sums_of_squares(
    whole_gram: Gram, columns: np.ndarray, effects: np.ndarray, out: np.ndarray
) -> None:
    """out[i] = ‖D a‖² for row i of `columns` and `effects`, where −1 pads the columns."""
    gram = by_reference(whole_gram)
    for row in range(len(out)):
        for i in range(columns.shape[1]):
            for j in range(i + 1 if columns[row, i] >= 0 else 0):
                if columns[row, j] >= 0:
                    product = entry(gram, columns[row, j], columns[row, i])
                    out[row] += (
                        (1.0 if i == j else 2.0) * product * effects[row, i] * effects[row, j]
                    )


@kernel
def _unpack_centred(whole_sources: Sources, columns: np.ndarray, out: np.ndarray) -> None:
    sources = by_reference(whole_sources)
    for row in range(len(columns)):
        unpack(sources, columns[row], out[row])
        source = sources.factors[columns[row], 0]
        if source < len(sources.calls):
            for i in range(out.shape[1]):
                out[row, i] -= sources.mean[source]


def column_values(sources: Sources, columns: np.ndarray) -> np.ndarray:
    """Columns as the model states them, centred: (len(columns), n_individuals)."""
    n_individuals = sources.dense.shape[1]
    out = np.zeros((len(columns), n_individuals + -n_individuals % 64))
    _unpack_centred(sources, np.array(columns, dtype=np.int64), out)
    return out[:, :n_individuals]
