"""Genotype calls at two bits each.

A SNP is two planes (lo, hi) of 64-bit words, and individual i is bit i % 64 of word i // 64:
0 = (0, 0), 1 = (1, 0), 2 = (1, 1), missing = (0, 1). Padding bits are 0.
"""

import numpy as np


def n_words(n_individuals: int) -> int:
    return -(-n_individuals // 64)


def _pack_planes(lo: np.ndarray, hi: np.ndarray) -> np.ndarray:
    packed = np.zeros((len(lo), 2, 8 * n_words(lo.shape[1])), dtype=np.uint8)
    for k, plane in enumerate((lo, hi)):
        bits = np.packbits(np.ascontiguousarray(plane), axis=1, bitorder="little")
        packed[:, k, : bits.shape[1]] = bits
    return packed.view("<u8")


def _planes(calls: np.ndarray, n_individuals: int) -> np.ndarray:
    as_bytes = np.ascontiguousarray(calls).view(np.uint8)
    return np.unpackbits(as_bytes, axis=2, count=n_individuals, bitorder="little")


def pack(values: np.ndarray) -> np.ndarray | None:
    """Pack SNPs x individuals, or return None if some value is not 0, 1, 2 or missing."""
    if values.dtype == np.int8:
        return _pack_planes(values > 0, values.view(np.uint8) > 1)
    zero, one, two, missing = values == 0, values == 1, values == 2, np.isnan(values)
    lo, hi = one | two, two | missing
    return _pack_planes(lo, hi) if (zero | lo | hi).all() else None


def unpack(calls: np.ndarray, n_individuals: int, fill: np.ndarray) -> np.ndarray:
    """SNPs x individuals as floats, with each SNP's `fill` in its missing cells."""
    planes = _planes(calls, n_individuals)
    lo, hi = planes[:, 0], planes[:, 1]
    values = (lo + hi).astype(np.float64)
    np.copyto(values, fill[:, None], where=hi > lo)
    return values


def select(calls: np.ndarray, n_individuals: int, individuals: np.ndarray) -> np.ndarray:
    planes = _planes(calls, n_individuals).take(individuals, axis=2)
    return _pack_planes(planes[:, 0], planes[:, 1])


def heterozygotes(calls: np.ndarray) -> np.ndarray:
    """The same SNPs as 1 for a heterozygote and 0 for a homozygote; missing stays missing."""
    lo, hi = calls[:, 0], calls[:, 1]
    return np.stack([lo & ~hi, hi & ~lo], axis=1)


def varies(calls: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Per SNP, whether the individuals marked in `among` have two different observed calls."""
    lo, hi, mask = calls[:, 0], calls[:, 1], _pack_planes(among[None], among[None])[0, 0]
    seen = [(words & mask).any(axis=1) for words in (~lo & ~hi, lo & ~hi, lo & hi)]
    return np.sum(seen, axis=0) > 1


def tally(calls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per SNP, the sum of the observed calls and the number of missing ones."""
    lo, hi = calls[:, 0], calls[:, 1]
    n_lo, n_two, n_missing = (
        np.bitwise_count(words).sum(axis=1, dtype=np.int64) for words in (lo, lo & hi, hi & ~lo)
    )
    return n_lo + n_two, n_missing
