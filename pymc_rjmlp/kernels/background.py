"""The polygenic background: noise with covariance σ²V, where V = hK + (1−h)I.

In the eigenbasis of the kinship K, V is diagonal, so the sampler sees only rotated columns and a
weight per direction.
"""

from functools import cached_property

import numpy as np
from scipy import linalg, optimize

from pymc_rjmlp.kernels.columns import Sources, column_values
from pymc_rjmlp.kernels.design import Design, Layout

MAX_HERITABILITY = 0.99


class Background:
    """The eigenbasis of the kinship among the individuals marked in `observed`."""

    def __init__(self, kinship: np.ndarray, observed: np.ndarray, layout: Layout) -> None:
        self.observed, self._plain = observed, layout
        among = kinship[np.ix_(observed, observed)]
        values, self.vectors = linalg.eigh(
            among, overwrite_a=True, check_finite=False, driver="evd"
        )
        self.values = np.maximum(values, 0.0)

    def rotate(self, values: np.ndarray) -> np.ndarray:
        """Values (…, n_individuals) in the eigenbasis."""
        return values[..., self.observed] @ self.vectors

    @cached_property
    def layout(self) -> Layout:
        """The catalog with every column rotated, and so stored in full."""
        sources = self._plain.sources
        n_columns, n = len(sources.factors), len(self.values)
        dense = np.empty((n_columns, n))
        for low in range(0, n_columns, 2048):
            columns = np.arange(low, min(low + 2048, n_columns))
            dense[columns] = self.rotate(column_values(sources, columns))
        factors = np.column_stack([np.arange(n_columns), np.full(n_columns, -1)]).astype(np.int32)
        no_calls = np.zeros((0, 2, -(-n // 64)), np.uint64)
        return self._plain._replace(sources=Sources(no_calls, np.zeros(0), dense, factors))

    def variances(self, heritability: float) -> np.ndarray:
        return heritability * self.values + 1 - heritability

    def design(self, heritability: float, rotated_covariates: np.ndarray) -> Design:
        return Design(self.layout, 1 / self.variances(heritability), rotated_covariates)

    def estimate(self, y: np.ndarray, covariates: np.ndarray, loci: np.ndarray, g: float) -> float:
        """The h with the highest evidence, given loci (d, n). All three are rotated.

        To the usual evidence of whitened data, comparing h adds −½ log|V| − ½ log|Z'V⁻¹Z|.
        """
        n, n_covariates = covariates.shape

        def loss(heritability: float) -> float:
            scale = self.variances(heritability) ** -0.5
            basis, triangle = np.linalg.qr(covariates * scale[:, None])
            whitened = np.vstack([y, loci]).T * scale[:, None]
            left = whitened - basis @ (basis.T @ whitened)
            fitted = left[:, 1:] @ np.linalg.lstsq(left[:, 1:], left[:, 0], rcond=1e-6)[0]
            unexplained = left[:, 0] @ (left[:, 0] - g / (1 + g) * fitted)
            log_volume = np.log(np.abs(np.diag(triangle))).sum() - np.log(scale).sum()
            return log_volume + (n - n_covariates) / 2 * np.log(unexplained)

        bounds = (0.0, MAX_HERITABILITY)
        return float(optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3}).x)
