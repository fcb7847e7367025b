"""Correlations between a catalog's SNPs in one cohort, with the covariates projected out."""

import numpy as np

from pymc_rjmlp.data.patterns import SCORE, PatternSet, build_layout
from pymc_rjmlp.data.targets import Cohort
from pymc_rjmlp.kernels.columns import column_values
from pymc_rjmlp.kernels.design import Design

_BLOCK_CELLS = 2**16


def dot_columns(design: Design, columns: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Each column's product with a vector, unpacking only as much at once as fits in the cache."""
    step, out = max(_BLOCK_CELLS // len(vector), 8), np.empty(len(columns))
    for low in range(0, len(columns), step):
        block = slice(low, low + step)
        out[block] = column_values(design.layout.sources, columns[block]) @ vector
    return out


def residual(design: Design, values: np.ndarray) -> np.ndarray:
    """Values (…, n) less their fit by the covariates."""
    return values - ((values * design.weight) @ design.basis.T) @ design.basis


class Linkage:
    """SNPs are given as places in `snps`, which are also their columns in `design`."""

    def __init__(self, cohort: Cohort) -> None:
        catalog = cohort.catalog
        self.cohort, self.design = cohort, cohort.plain
        self.snps = np.flatnonzero(np.bincount(catalog.patterns.snp))
        if (catalog.patterns.terms == SCORE).any():  # a score's SNPs have no columns of their own
            singles = PatternSet.of_width(self.snps[:, None])
            layout = build_layout(catalog.study.genotypes, singles, np.arange(len(singles)))
            self.design = Design(layout, cohort.observed, cohort.covariates)
        self.length = np.sqrt(self.design.gram.norm[: len(self.snps)])
        self._unit = (self.length > 0) / np.maximum(self.length, 1e-150)
        noise = np.random.default_rng(0).normal(size=len(cohort.observed))
        self._probe = residual(self.design, noise) * self.design.weight
        self._signature = np.full(len(self.snps), np.nan)

    def correlation(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """|r| as (len(left), len(right))."""
        products = self.design.products(left[:, None], right)
        return np.minimum(np.abs(products) * self._unit[left, None] * self._unit[right], 1.0)

    def unshared(self, snps: np.ndarray) -> np.ndarray:
        """The share of each SNP's variance that the others do not carry."""
        r = self.design.products(snps[:, None], snps) * np.outer(self._unit[snps], self._unit[snps])
        return np.minimum(1 / np.linalg.inv(r + 1e-9 * np.eye(len(snps))).diagonal(), 1.0)

    def copies(self, snps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A number that exact copies share, and a sign that tells x from 2 − x.

        Copies, and only they, make the same angle with a random direction.
        """
        new = snps[np.isnan(self._signature[snps])]
        self._signature[new] = dot_columns(self.design, new, self._probe) * self._unit[new]
        angle = np.abs(self._signature[snps])
        order, number = np.argsort(angle), np.empty(len(snps), np.int64)
        number[order] = np.cumsum(np.diff(angle[order], prepend=angle[order[:1]]) > 1e-11)
        return number, np.sign(self._signature[snps])

    def purity(self, snps: np.ndarray) -> np.ndarray:
        """The smallest |r| between any two of the first 1, 2, … SNPs."""
        later, earlier = np.tril_indices(len(snps))
        products = self.design.products(snps[later], snps[earlier])
        r = np.abs(products) * self._unit[snps[later]] * self._unit[snps[earlier]]
        r[later == earlier] = 1.0
        return np.minimum.accumulate(r)[later == earlier]
