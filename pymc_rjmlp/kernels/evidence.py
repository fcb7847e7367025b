"""The collapsed likelihood of a structure, from its rank d and its explained sum of squares."""

from typing import Any

import numpy as np

from pymc_rjmlp.kernels.arithmetic import log_positive
from pymc_rjmlp.kernels.jit import inlined, inner
from pymc_rjmlp.kernels.lanes import Lanes, larger


@inlined
def log_evidence(penalty: float, power: float, scale: float, rank: Lanes, fit: Lanes) -> Lanes:
    """Log Bayes factor against the covariates alone, where `fit` is y'Py.

    Unknown noise (power > 0):  −d·penalty − power·log(1 − scale·y'Py)
    Known noise (power = 0):    −d·penalty + scale·y'Py

    Scalar traits take the first form. Curves, given their residual covariance, take the second.
    """
    gain = -power * log_positive(larger(1.0 - scale * fit, 1e-15)) if power > 0 else scale * fit
    return gain - rank * penalty


@inlined
def current_log_evidence(prior: Any, n: Any) -> float:
    """The log evidence of a structure with counts `n`."""
    return log_evidence(prior.penalty, prior.power, prior.scale, float(n.rank), n.explained)


@inner
def set_g(prior: Any, now: Any, g: float) -> None:
    """Set the terms of Zellner's g-prior with σ² ~ InverseGamma(ν/2, γ/2) integrated out.

    BF = (1+g)^(−d/2) · (1 − s·y'Py / (γ + y'y))^(−(ν+df)/2),  s = g/(1+g)
    """
    prior.g = g
    prior.penalty = 0.5 * np.log1p(g)
    prior.power = 0.5 * (prior.nu + now.df)
    prior.scale = g / (1.0 + g) / (prior.gamma + now.total)


@inner
def update_g(prior: Any, now: Any, n: Any, rng: np.random.Generator) -> None:
    """A Metropolis step on log g under its InverseGamma prior, with effects and σ² collapsed."""
    old = prior.g
    step = (2.0 * rng.random() - 1.0) * 6.0 / np.sqrt(n.rank + 1.0)
    log_ratio = -current_log_evidence(prior, n)
    set_g(prior, now, old * np.exp(step))
    log_ratio += current_log_evidence(prior, n)
    log_ratio -= prior.g_shape * step + prior.g_scale * (1.0 / prior.g - 1.0 / old)
    if np.log(1.0 - rng.random()) > log_ratio:
        set_g(prior, now, old)
