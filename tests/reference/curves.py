"""The varying-coefficient model as one dense Gaussian over all observed cells."""

import itertools

import numpy as np
from scipy import linalg, special, stats


def dense_posterior(values, design, priors, residual, between=None):
    """The log density of the observed cells, and the flattened curves' mean and covariance."""
    n, m = values.shape
    seen = ~np.isnan(values.ravel())
    y, x, prior = values.ravel()[seen], np.kron(design, np.eye(m))[seen], linalg.block_diag(*priors)
    between = np.eye(n) if between is None else between
    total = x @ prior @ x.T + np.kron(between, residual)[np.ix_(seen, seen)]
    gain = np.linalg.solve(total, x @ prior).T
    return stats.multivariate_normal(cov=total).logpdf(y), gain @ y, prior - gain @ x @ prior


def enumerate_curves(values, fixed, blocks, owners, priors, residual, between=None, basis=None):
    """Each structure's probability, and each one's mean effects, from the dense Gaussian.

    `blocks` holds each pattern's columns (individuals × width) and `owners` its candidate. A
    structure's curves are MatrixNormal(0, (D'V⁻¹D)⁺, K), with K any of `priors`. The `fixed`
    columns have flat priors, within `basis` if there is one.
    `residual` is times × times, or the covariance of all cells.
    """
    n, m = values.shape
    between = np.eye(n) if between is None else between
    seen = ~np.isnan(values.ravel())
    noise = np.kron(between, residual) if len(residual) == m else residual
    contrasts = linalg.null_space(np.kron(fixed, np.eye(m) if basis is None else basis)[seen].T)
    y, inverse = contrasts.T @ values.ravel()[seen], np.linalg.inv(between)
    metric = inverse - inverse @ fixed @ np.linalg.solve(
        fixed.T @ inverse @ fixed, fixed.T @ inverse
    )
    noise = contrasts.T @ noise[np.ix_(seen, seen)] @ contrasts
    choices = [[None, *np.flatnonzero(np.equal(owners, owner))] for owner in np.unique(owners)]
    log_weights, effects = {}, {}
    for choice in itertools.product(*choices):
        structure = tuple(sorted(int(p) for p in choice if p is not None))
        design = np.column_stack([np.zeros((n, 0)), *(blocks[p] for p in structure)])
        x, k = contrasts.T @ np.kron(design, np.eye(m))[seen], len(structure)
        rows = np.linalg.pinv(design.T @ metric @ design, rcond=1e-9, hermitian=True)
        log_densities, means = [], []
        for prior in (np.kron(rows, prior) for prior in priors):
            factor = linalg.cho_factor(noise + x @ prior @ x.T)
            solved = linalg.cho_solve(factor, y)
            log_densities.append(-np.log(factor[0].diagonal()).sum() - y @ solved / 2)
            means.append((prior @ x.T @ solved).reshape(-1, m))
        log_prior = stats.poisson.logpmf(k, 1) - np.log(special.comb(len(choices), k))
        log_prior -= sum(np.log(np.equal(owners, owners[p]).sum()) for p in structure)
        log_weights[structure] = log_prior + special.logsumexp(log_densities)
        effects[structure] = np.tensordot(special.softmax(log_densities), np.array(means), 1)
    return dict(zip(log_weights, special.softmax(list(log_weights.values())), strict=True)), effects
