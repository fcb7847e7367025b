"""Cross-products of the promising columns with a response that changes in every cycle."""

import numpy as np

from pymc_rjmlp.kernels.columns import column_values
from pymc_rjmlp.kernels.design import Design
from pymc_rjmlp.kernels.state import Chain

_MAX_CELLS = 20_000_000
_BLOCK = 256


class HotProducts:
    """The kernels would redo X'W(UT) from the genotypes, at n·r per column. But only T and some
    `rows` of U change, so X'WU is a fixed part plus a thin product.

    fixed: (rank, n) U' with zeros for `rows`, as the design sees it.
    turn: under kinship, those rows of the rotation.
    """

    def __init__(
        self, design: Design, fixed: np.ndarray, rows: np.ndarray, turn: np.ndarray | None
    ) -> None:
        self._design, self._fixed, self._rows, self._turn = design, fixed, rows, turn
        self._hot = self._columns = np.zeros(0, np.int64)
        self._table = np.zeros((0, len(fixed) + len(rows)))

    def follow(self, chain: Chain) -> None:
        """Cover the patterns of the chain's present plan."""
        hot, design = chain.plan.hot[: chain.plan.n["hot"]], self._design
        if np.array_equal(hot, self._hot):
            return
        columns = np.unique(design.layout.columns_of(hot, design.width))
        columns = columns[columns >= 0][: _MAX_CELLS // self._table.shape[1]]
        table = np.empty((len(columns), self._table.shape[1]))
        known = np.isin(columns, self._columns)
        table[known] = self._table[np.searchsorted(self._columns, columns[known])]
        new = np.flatnonzero(~known)
        for block in np.split(new, range(_BLOCK, len(new), _BLOCK)):
            x = column_values(design.layout.sources, columns[block])
            x = (x - x * design.weight @ design.basis.T @ design.basis) * design.weight
            own = x[:, self._rows] if self._turn is None else x @ self._turn.T
            table[block] = np.hstack([x @ self._fixed.T, own])
        self._hot, self._columns, self._table = hot.copy(), columns, table

    def fill(self, chain: Chain, coefficients: np.ndarray, transform: np.ndarray) -> None:
        """Give the chain's response its products with the hot columns."""
        response, stacked = chain.response, transform
        if len(self._rows):
            stacked = np.vstack([transform, coefficients[self._rows] @ transform])
        response.cross[self._columns] = self._table @ stacked
        response.stamp[self._columns] = response.now["version"]

    @property
    def size(self) -> int:
        return self._table.size
