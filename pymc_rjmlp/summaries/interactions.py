"""Which signals interact. Signals are single SNPs, so an interaction lies between several."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pymc_rjmlp.summaries.store import Fit

_CLEAR_SDS = 3
Interactions = dict[tuple[int, ...], float]


def interactions(fit: Fit, traits: Sequence[str]) -> dict[str, Interactions]:
    """By trait: the numbers of signals that probably interact, and that probability.

    A lone number is a signal whose partner is too diffuse to be a signal itself.
    """
    patterns = fit.table("patterns")
    patterns = patterns[(patterns["terms"] == "epistasis") & patterns["trait"].isin(traits)]
    if patterns.empty:
        return {}
    sound = fit.table("signals").query("outlier == ''")[["trait", "set"]]
    sets = fit.table("sets").query("level == 'snp'").merge(sound)
    # A SNP that is listed under several signals belongs to the one that ranks it highest.
    sets = sets.sort_values("before", ascending=False)
    signal_of = sets.set_index(["trait", "member"])["set"].to_dict()
    snps_of = fit.table("members").groupby("pattern")["snp"].agg(list).to_dict()
    found: dict[str, Interactions] = defaultdict(lambda: defaultdict(float))
    for trait, pattern, pip in patterns[["trait", "pattern", "pip"]].itertuples(index=False):
        snps = snps_of[pattern]
        numbers = {signal_of[trait, snp] for snp in snps if (trait, snp) in signal_of}
        if numbers and _has_product(fit, fit.traits.index(trait), pattern, len(snps)):
            found[trait][tuple(sorted(numbers))] += pip
    return {
        trait: {numbers: min(pip, 1.0) for numbers, pip in own.items() if pip >= 0.5}
        for trait, own in found.items()
    }


def _has_product(fit: Fit, trait: int, pattern: int, n_snps: int) -> bool:
    """Whether a product's effect is clearly not zero. Inclusion does not show that, since a
    pattern with no additive twin in the catalog enters on its SNPs' main effects too."""
    if "curves" in fit.about["tables"]:
        return False
    effects = fit.draws("effects")[:, :, trait]
    products = effects[fit.draws("patterns")[:, :, trait] == pattern][:, n_snps:]
    if len(products) < 2:
        return False
    return bool((np.abs(products.mean(axis=0)) > _CLEAR_SDS * products.std(axis=0)).any())
