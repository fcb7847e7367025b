"""The posterior by dense algebra and enumeration, sharing no code with the package."""

import itertools
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats


def pattern_columns(dosages, terms):
    """The columns (n, width) of a pattern whose SNPs have these dosages (n, m), NaN if missing."""
    filled = np.where(np.isnan(dosages), np.nanmean(dosages, axis=0), dosages)
    centred = filled - filled.mean(axis=0)
    if terms == "score":
        return centred.sum(axis=1, keepdims=True)
    if terms == "dominance":
        het = np.where(np.isnan(dosages), np.nan, dosages == 1)
        return np.hstack([centred, np.nan_to_num(het - np.nanmean(het, axis=0))])
    pairs = itertools.combinations(centred.T, 2) if terms == "epistasis" else []
    return np.column_stack([centred, *(a * b for a, b in pairs)])


def fit_terms(y, columns, covariates, covariance=None):
    """The rank, y'Py, y'y and df, after whitening and projecting out the covariates."""
    seen = ~np.isnan(y)
    data = np.column_stack([y, columns])[seen]
    design = np.column_stack([np.ones(len(y)), covariates])[seen]
    if covariance is not None:
        root = np.linalg.cholesky(covariance[np.ix_(seen, seen)])
        data, design = np.linalg.solve(root, data), np.linalg.solve(root, design)
    data = data - design @ np.linalg.lstsq(design, data, rcond=None)[0]
    left, sizes, _ = np.linalg.svd(data[:, 1:], full_matrices=False)
    along = left[:, sizes > 1e-7].T @ data[:, 0]
    return (
        len(along),
        along @ along,
        data[:, 0] @ data[:, 0],
        seen.sum() - np.linalg.matrix_rank(design),
    )


def log_evidence(terms, g, nu=0.0, gamma=0.0):
    rank, explained, total, df = terms
    left = 1 - g / (1 + g) * explained / (gamma + total)
    return -rank / 2 * np.log1p(g) - (nu + df) / 2 * np.log(left)


def log_evidence_learning_g(terms, n, **noise):
    log_g = np.linspace(-3, 40, 1500)
    prior = stats.invgamma(0.5, scale=n / 20 + 5).logpdf(np.exp(log_g)) + log_g
    return special.logsumexp(
        prior + log_evidence(terms, np.exp(log_g), **noise)
    ) - special.logsumexp(prior)


def symmetric_polynomial(weights, k):
    return sum(np.prod(subset) for subset in itertools.combinations(weights, k))


@dataclass
class Exact:
    """The exact posterior of one pool. `catalog` has the columns of a catalog file.

    `printed` gives what the source report's printed ratios sample instead.
    """

    genotypes: object
    phenotypes: object
    catalog: object
    covariates: object = None
    covariance: object = None
    rate: object = None
    size_prior: object = None
    g: object = None
    noise: dict = field(default_factory=dict)
    min_active: int = 0
    max_active: int = 99
    likelihood: bool = True
    printed: bool = False

    def __post_init__(self):
        table = self.catalog.reset_index(drop=True)
        defaults = {"trait": "", "terms": "additive", "weight": 1.0, "transcript_weight": 1.0}
        self.table = table.assign(**{k: v for k, v in defaults.items() if k not in table})
        per_trait = [self._of_trait(trait) for trait in self.phenotypes]
        weights = [w for _, own in per_trait for w in own]
        states, sizes, log_prior, log_fit = [], [], [], []
        for parts in itertools.product(*(own for own, _ in per_trait)):
            k = sum(len(part[0]) for part in parts)
            if k <= self.max_active:
                states.append(tuple(part[0] for part in parts))
                sizes.append(k)
                log_prior.append(sum(part[1] for part in parts))
                log_fit.append(sum(part[2] for part in parts))
        self.states, self.sizes, self.log_fit = states, np.array(sizes), np.array(log_fit)
        k = np.arange(self.sizes.max() + 1)
        sums = np.array([symmetric_polynomial(weights, i) for i in k])
        share = np.exp(log_prior) / sums[self.sizes]
        rates = np.exp(np.linspace(-14, 4, 3000)) if self.rate is None else np.array([self.rate])
        by_rate = stats.poisson.pmf(k, rates[:, None])
        if self.size_prior is not None:
            by_rate = np.tile(self.size_prior[: len(k)], (len(rates), 1))
        by_rate /= (by_rate @ np.bincount(self.sizes, share))[:, None]
        by_rate *= (rates * np.exp(-rates))[:, None] / (rates * np.exp(-rates)).sum()
        self.prior = share * by_rate.sum(axis=0)[self.sizes]
        posterior = self.prior * np.exp(self.log_fit - self.log_fit.max())
        self.posterior = posterior / posterior.sum()
        possible = np.maximum(by_rate.sum(axis=0), 1e-300)
        self.mean_rate = self.posterior @ (rates @ by_rate / possible)[self.sizes]

    def _of_trait(self, trait):
        rows = self.table[self.table["trait"].isin(["", trait])]
        key = rows["transcript"].where(rows["transcript"] != "", "direct " + rows["snps"])
        groups = [group for _, group in rows.groupby(key)]
        options = []
        for group in groups:
            within = (group["weight"] / group["weight"].sum()) ** (2 if self.printed else 1)
            options.append([None, *(within * group["transcript_weight"]).items()])
        states = []
        for choice in itertools.product(*options):
            active = sorted(item for item in choice if item)
            if self.min_active <= len(active) <= self.max_active:
                patterns = tuple(pattern for pattern, _ in active)
                log_weight = sum(np.log(weight) for _, weight in active)
                states.append((patterns, log_weight, self._log_fit(trait, patterns)))
        return states, [group["transcript_weight"].iloc[0] for group in groups]

    def columns(self, patterns):
        blocks = [
            pattern_columns(self.genotypes[row.snps.split(",")].to_numpy(float), row.terms)
            for row in self.table.iloc[list(patterns)].itertuples()
        ]
        return np.hstack([np.zeros((len(self.genotypes), 0)), *blocks])

    def _log_fit(self, trait, patterns):
        if not self.likelihood:
            return 0.0
        y = self.phenotypes[trait].to_numpy()
        covariates = np.zeros((len(y), 0)) if self.covariates is None else self.covariates
        terms = fit_terms(y, self.columns(patterns), covariates, self.covariance)
        if self.printed:
            terms = (0, *terms[1:])
        if self.g is None:
            return log_evidence_learning_g(terms, np.sum(~np.isnan(y)), **self.noise)
        return log_evidence(terms, self.g, **self.noise)

    def inclusion(self, trait=0):
        """Each pattern's inclusion probability."""
        pip = np.zeros(len(self.table))
        for state, probability in zip(self.states, self.posterior, strict=True):
            pip[list(state[trait])] += probability
        return pip

    def snp_inclusion(self, trait=0):
        pip = dict.fromkeys(self.genotypes, 0.0)
        members = self.table["snps"].str.split(",").tolist()
        for state, probability in zip(self.states, self.posterior, strict=True):
            for snp in {snp for pattern in state[trait] for snp in members[pattern]}:
                pip[snp] += probability
        return pip

    def pvalue(self, draws):
        """A chi-square test of independent draws (n, traits, slots), rare states taken together."""
        number = {state: i for i, state in enumerate(self.states)}
        seen = [number[tuple(tuple(row[row >= 0]) for row in draw)] for draw in draws]
        counts, expected = np.bincount(seen, minlength=len(number)), len(draws) * self.posterior
        order = np.argsort(expected)
        cell = np.unique(np.floor(expected[order].cumsum() / 20 - 1e-9), return_inverse=True)[1]
        counts, expected = (np.bincount(cell, x[order]) for x in (counts, expected))
        return stats.chisquare(counts, expected * counts.sum() / expected.sum()).pvalue
