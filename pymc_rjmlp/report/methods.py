"""A methods paragraph that says what this fit did, and nothing that it did not."""

from collections.abc import Iterator

from pymc_rjmlp.summaries.store import Fit


def methods(fit: Fit) -> str:
    return " ".join([*_model(fit), *_computation(fit)])


def _model(fit: Fit) -> Iterator[str]:
    about, settings, versions = fit.about, fit.facts["settings"], fit.facts["versions"]
    yield (
        f"Loci were selected with pymc-rjmlp {versions['pymc-rjmlp']} (PyMC {versions['pymc']}) "
        f"from {about['n_patterns']:,} candidate patterns, in a study of {about['n_snps']:,} SNPs."
    )
    if "curves" in about["tables"]:
        yield "The trait was a time course, and each effect a smooth curve with a Gaussian prior."
        if "kernel" in settings:
            yield (
                f"Its kernel was '{settings['kernel']}', and the covariance of the residuals over "
                f"time '{settings['residuals']}'."
            )
    else:
        yield (
            "Each trait was regressed on its active patterns in the individuals in whom it was "
            "observed, with a flat prior on the intercept and any covariates."
        )
        yield f"Effects had Zellner's g-prior{_hyperparameter(fit, 'g')}."
    if fit.is_sampled:
        where = "over all traits together " * bool(settings.get("pooled"))
        yield (
            f"The number of active patterns {where}had a truncated Poisson prior"
            f"{_hyperparameter(fit, 'rate')}."
        )
    if fit.table("traits")["heritability"].notna().any():
        yield (
            "Relatedness entered as a polygenic background with the kinship as its covariance; its "
            "share of the noise was estimated given the loci of a pilot search, then held fixed."
        )


def _hyperparameter(fit: Fit, name: str) -> str:
    """A model of the user's own records neither, and its prior is theirs to describe."""
    value = fit.facts["settings"].get(name)
    if value is not None:
        return f", with {name} fixed at {value}"
    return f", with {name} learned from the data" if name in fit.about["variables"] else ""


def _computation(fit: Fit) -> Iterator[str]:
    settings = fit.facts["settings"]
    if not fit.is_sampled:
        yield (
            "Loci were chosen by forward selection (Vanhatalo, Li and Sillanpää 2019), so the "
            "results are conditional on one structure and leave out the uncertainty of that choice."
        )
        return
    yield (
        "The posterior was sampled by reversible-jump MCMC (after Sinoquet 2010, hal-00524885), in "
        f"{settings['chains']} chain{'s' * (settings['chains'] > 1)} of {settings['draws']:,} "
        f"draws after {settings['tune']:,} of tuning"
        + (f", with seed {settings['random_seed']}." if "random_seed" in settings else ".")
    )
    yield (
        "A 95% credible set holds an active member with a posterior probability of at least 0.95. "
        "Convergence was judged by R-hat, effective sample size, the Monte Carlo error of the "
        "inclusion probabilities and the agreement between chains."
    )
