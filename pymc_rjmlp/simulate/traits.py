"""Traits of known heritability on any dosages, real or simulated."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike


class Trait(NamedTuple):
    """A value per individual, its genetic part, and the effect per unit of each cause."""

    values: np.ndarray
    genetic: np.ndarray
    effects: np.ndarray


def simulate_trait(
    dosages: ArrayLike,
    causal: ArrayLike,
    heritability: float | None,
    rng: Generator,
    *,
    effects: ArrayLike | None = None,
    families: ArrayLike | None = None,
    family_share: float = 0.0,
) -> Trait:
    """An additive trait on the ``causal`` columns of ``dosages`` (individuals × SNPs).

    The trait has variance about 1, of which the causes explain ``heritability``. They
    contribute equally, with random signs, unless ``effects`` gives their relative sizes
    per allele. With ``heritability=None`` the effects are used as given, beside noise of
    variance 1. Members of one of the ``families`` share an effect that makes up
    ``family_share`` of the variance. A missing dosage counts as the SNP's mean.
    """
    columns = centred_columns(dosages, causal)
    if effects is None:
        if heritability is None:
            raise ValueError("heritability is None and there are no effects. Give one of them.")
        spread = columns.std(axis=0)
        # A SNP that does not vary can have no effect.
        effects = rng.choice([-1, 1], len(spread)) / np.where(spread > 0, spread, np.inf)
    effects = np.asarray(effects, dtype=float)
    if effects.shape != columns.shape[1:]:
        raise ValueError(
            f"There are {effects.size} effects for {columns.shape[1]} causal SNPs. "
            "Give one effect for each."
        )
    genetic_share = 0.0
    if heritability is not None:
        require_shares(heritability, family_share)
        if (spread := np.std(columns @ effects)) > 0:
            effects = effects * np.sqrt(heritability) / spread
            genetic_share = heritability
    require_shares(genetic_share, family_share)
    genetic = columns @ effects
    noise = rng.normal(0, np.sqrt(1 - genetic_share - family_share), len(genetic))
    if family_share:
        if families is None:
            raise ValueError(f"family_share is {family_share}. Give families as well.")
        labels, member_of = np.unique(np.asarray(families), return_inverse=True)
        noise += rng.normal(0, np.sqrt(family_share), len(labels))[member_of]
    return Trait(genetic + noise, genetic, effects)


def simulate_interaction(
    dosages: ArrayLike, pair: tuple[int, int], heritability: float, rng: Generator
) -> Trait:
    """A trait that depends on the product of two SNPs and on neither of them alone.

    Linkage or skewed frequencies would give the bare product marginal effects, so
    those are regressed out of it.
    """
    columns = centred_columns(dosages, pair)
    product = columns.prod(axis=1)
    product -= product.mean()
    pure = product - columns @ np.linalg.lstsq(columns, product)[0]
    if pure.std() < 1e-8:
        raise ValueError(f"The SNPs {pair} have no interaction to show. Choose another pair.")
    return simulate_trait(pure[:, None], [0], heritability, rng)


def centred_columns(dosages: ArrayLike, which: ArrayLike) -> np.ndarray:
    columns = np.asarray(dosages)[:, np.asarray(which, dtype=int)].astype(float)
    return np.nan_to_num(columns - np.nanmean(columns, axis=0))


def require_shares(heritability: float, family_share: float = 0.0) -> None:
    if not (heritability >= 0 and family_share >= 0 and heritability + family_share < 1):
        raise ValueError(
            f"heritability is {heritability} and family_share is {family_share}. Both are "
            "shares of the variance: neither may be negative and their sum must be below 1."
        )
