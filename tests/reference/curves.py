"""The varying-coefficient model as one dense Gaussian over all observed cells."""

import numpy as np
from scipy import linalg, stats


def dense_posterior(values, design, priors, residual, between=None):
    """The log density of the observed cells, and the flattened curves' mean and covariance."""
    n, m = values.shape
    seen = ~np.isnan(values.ravel())
    y, x, prior = values.ravel()[seen], np.kron(design, np.eye(m))[seen], linalg.block_diag(*priors)
    between = np.eye(n) if between is None else between
    total = x @ prior @ x.T + np.kron(between, residual)[np.ix_(seen, seen)]
    gain = np.linalg.solve(total, x @ prior).T
    return stats.multivariate_normal(cov=total).logpdf(y), gain @ y, prior - gain @ x @ prior
