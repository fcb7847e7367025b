"""A catalog's columns among one set of individuals. Traits and chains share it, cache and all."""

from typing import Any, NamedTuple

import numpy as np

from pymc_rjmlp.kernels.columns import (
    Gram,
    Sources,
    cross_products,
    project_columns,
    sums_of_squares,
)
from pymc_rjmlp.kernels.state import Menu, Response, record
from pymc_rjmlp.kernels.structure import DEPENDENT

CACHE_PER_TRAIT, _MAX_CACHE_BITS = 2**19, 26


class Layout(NamedTuple):
    """A catalog on arrays: pattern p has the columns `column[start[p]:start[p+1]]`.

    candidate: (n_patterns,) each pattern's candidate. order: the patterns along the genome.
    """

    sources: Sources
    start: np.ndarray
    column: np.ndarray
    candidate: np.ndarray
    order: np.ndarray

    @property
    def width(self) -> int:
        return int(np.diff(self.start).max())

    def columns_of(self, patterns: np.ndarray, width: int) -> np.ndarray:
        """The columns of patterns (…) as (…, width); −1 pads both."""
        place = self.start[patterns][..., None] + np.arange(width)
        present = (patterns >= 0)[..., None] & (place < self.start[patterns + 1][..., None])
        return np.where(present, self.column[np.where(present, place, 0)], -1)


class Span(NamedTuple):
    """Some columns' correlation matrix, as its nonzero eigenvalues and their vectors.

    scale: each column's length, or 1 for a column that does not vary.
    """

    scale: np.ndarray
    values: np.ndarray
    vectors: np.ndarray

    def share(self, effects: np.ndarray) -> np.ndarray:
        """The same fit with the smallest effects on unit-norm columns, so that copies share."""
        return (effects * self.scale) @ self.vectors @ self.vectors.T / self.scale


def cache_size(n_columns: int, n_traits: int = 1) -> int:
    """Entries in the cache of cross-products: all of them, or at least 128 rows, up to a bound.
    Traits that share a design can afford a larger one."""
    wanted = min(n_columns**2, max(CACHE_PER_TRAIT * min(max(n_traits, 4), 32), 128 * n_columns))
    return 2 ** max(min((wanted - 1).bit_length(), _MAX_CACHE_BITS), n_columns.bit_length())


def _new_cache(n_columns: int, size: int) -> dict[str, Any]:
    # Adding the size leaves every slot the same, and never gives `n_columns`.
    stride = n_columns if n_columns**2 <= size else (int(size * 0.6180339887) | 1) + size
    return {"tags": np.zeros(size, np.int32), "cache": np.zeros(size), "stride": stride}


class Design:
    """The columns of `layout` with covariates projected out, under a diagonal metric.

    weight: (n,) zero for an individual who is left out, else 1 or the inverse of a variance.
    covariates: (n, n_covariates), of full rank where the weight is positive, intercept included.
    """

    def __init__(
        self, layout: Layout, weight: np.ndarray, covariates: np.ndarray, n_traits: int = 1
    ) -> None:
        self.layout, self.weight = layout, np.array(weight, dtype=float)
        self.width = layout.width
        self.df = int(np.count_nonzero(weight)) - covariates.shape[1]
        triangle = np.linalg.qr(covariates * np.sqrt(self.weight)[:, None], mode="r")
        self.from_basis = np.linalg.inv(triangle)
        self.basis = np.ascontiguousarray((covariates @ self.from_basis).T)
        sources = layout.sources
        n_columns, padding = len(sources.factors), -len(weight) % 64
        self.gram = Gram(
            sources=sources,
            weight=self.weight,
            mask=np.packbits(np.pad(self.weight > 0, (0, padding)), bitorder="little").view("<u8"),
            gaps=np.zeros(len(sources.calls), np.bool_),
            loading=np.zeros((n_columns, len(self.basis))),
            norm=np.zeros(n_columns),
            **_new_cache(n_columns, cache_size(n_columns, n_traits)),
            buffer=np.zeros((2, len(weight) + padding)),
            loaded=np.full(1, -1),
        )
        project_columns(self.gram, self.basis * self.weight)
        self.varies = np.maximum.reduceat(self.gram.norm[layout.column], layout.start[:-1]) > 0
        self._within_start, self._within = self._products_within_patterns()
        self._rank = np.empty(len(layout.order), np.int32)
        self._rank[layout.order] = np.arange(len(layout.order))

    def make_room(self, n_scanned: int) -> None:
        """Enlarge the cache for new chains, if the columns that they will scan would thrash it."""
        n_columns = len(self.gram.norm)
        size = cache_size(n_columns, n_traits=4 * n_scanned**2 // CACHE_PER_TRAIT)
        if size > len(self.gram.tags):
            self.gram = self.gram._replace(**_new_cache(n_columns, size))

    def _products_within_patterns(self) -> tuple[np.ndarray, np.ndarray]:
        start, column = self.layout.start, self.layout.column
        widths = np.diff(start)
        offsets = np.concatenate([[0], np.cumsum(widths * (widths - 1) // 2)])
        within = np.zeros(offsets[-1])
        for number, (a, b) in enumerate(zip(*np.tril_indices(self.width, -1), strict=True)):
            wide = np.flatnonzero(widths > a)
            left, right = column[start[wide] + b], column[start[wide] + a]
            within[offsets[wide] + number] = self.products(left, right)
        return offsets, within

    def products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Projected cross-products of the columns `left` and `right`, which broadcast."""
        left, right = np.broadcast_arrays(left, right)
        out = np.empty(left.shape)
        cross_products(self.gram, left.flatten(), right.flatten(), out.reshape(-1))
        return out

    def mean_squares(self, columns: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """The variance ‖D a‖²/df of each fit, given by its columns and effects (…, m)."""
        out, flat = np.zeros(columns.shape[:-1]), (-1, columns.shape[-1])
        sums_of_squares(
            self.gram, columns.reshape(flat).copy(), effects.reshape(flat).copy(), out.reshape(-1)
        )
        return out / self.df

    def span(self, columns: np.ndarray) -> Span:
        """What some columns span, copies and all."""
        norm = self.gram.norm[columns]
        scale = np.sqrt(np.where(norm > 0, norm, 1.0))
        unit = (norm > 0) / scale
        correlation = self.products(columns[:, None], columns) * np.outer(unit, unit)
        values, vectors = np.linalg.eigh(correlation)
        spanned = values > DEPENDENT / 2
        return Span(scale, values[spanned], vectors[:, spanned])

    def menu(self, log_weight: np.ndarray) -> Menu:
        _, start, column, candidate, order = self.layout
        within = self._within_start, self._within
        return Menu(start, column, *within, candidate, log_weight.copy(), order, self._rank)

    def new_response(self, n_responses: int = 1) -> Response:
        n_columns = len(self.gram.norm)
        return Response(
            weighted=np.zeros((n_responses, len(self.weight))),
            cross=np.zeros((n_columns, n_responses)),
            stamp=np.zeros(n_columns, np.int64),
            now=record(version=1, total=1.0, df=self.df),
        )

    def respond(self, response: Response, values: np.ndarray) -> np.ndarray:
        """Set a response to `values` (n_responses, n), and return its loading on the basis."""
        loading = (values * self.weight) @ self.basis.T
        projected = values - loading @ self.basis
        response.weighted[:] = projected * self.weight
        response.now["total"] = np.vdot(response.weighted, projected)
        response.now["version"] += 1
        return loading

    def covariate_effects(
        self, loading: np.ndarray, columns: np.ndarray, effects: np.ndarray
    ) -> np.ndarray:
        """The covariates' coefficients, given a response's loading (…, n_covariates) and the
        effects (…, m) of columns (…, m). Noise added to the loading makes this a Gibbs draw."""
        explained = (effects[..., None, :] @ self.gram.loading[columns])[..., 0, :]
        coefficients = ((loading - explained)[..., None, :] @ self.from_basis.T)[..., 0, :]
        sources = self.layout.sources
        if len(sources.calls):
            # The kernels leave calls uncentred; the model does not.
            source = sources.factors[columns, 0]
            origin = sources.mean.take(source, mode="clip") * (source < len(sources.calls))
            coefficients[..., 0] += (origin * effects).sum(axis=-1)
        return coefficients
