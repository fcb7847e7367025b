"""The tables that a fit of a time course stores, besides the usual ones."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pymc_rjmlp.data.targets import Cohort
from pymc_rjmlp.timecourse.visits import Observations

MAX_CURVES = 200
MIN_DRAWS = 4
MAX_GENOTYPE_SNPS = 30
MIN_CLASS = 3
_PER_BIN = 100
_CELLS_AT_ONCE = 2_000_000


@dataclass
class CurveResult:
    """A time course after sampling. `draws` holds its variables by part, as (n_draws, …)."""

    name: str
    cohort: Cohort
    data: Observations
    heritability: float | None
    draws: dict[str, np.ndarray]

    @property
    def basis(self) -> np.ndarray:
        """The basis at the times that are reported: all, or a spread if there are hundreds."""
        return self.data.basis[self.data.nodes]

    @property
    def times(self) -> np.ndarray:
        return self.data.times[self.data.nodes]

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """The variance due to the loci and that of the noise, each (n_draws, n_times)."""
        effects, design, draws = self.draws["effects"], self.cohort.plain, self.draws
        n, n_slots, width, rank = effects.shape
        columns = design.layout.columns_of(draws["patterns"], width).reshape(n, -1)
        used = np.argsort(columns < 0, axis=1, kind="stable")[:, : (columns >= 0).sum(axis=1).max()]
        columns = np.take_along_axis(columns, used, 1).clip(0)  # padding has no effect
        effects = np.take_along_axis(effects.reshape(n, n_slots * width, rank), used[..., None], 1)
        loci, noise = np.zeros((2, n, len(self.times)))
        step = max(_CELLS_AT_ONCE // (max(used.shape[1], rank) * max(used.shape[1], 256)), 1)
        for rows in (slice(low, low + step) for low in range(0, n, step)):
            gram = design.products(columns[rows, :, None], columns[rows, None]) / design.df
            curves = effects[rows] @ self.basis.T
            loci[rows] = (gram @ curves * curves).sum(axis=1)
            noise[rows] = self.data.variances(draws["covariance"][rows], draws["nugget"][rows])
        return loci, noise


def build_curve_tables(
    result: CurveResult, usual: Mapping[str, pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    names, snps = result.cohort.catalog.study.genotypes.snps["snp"], usual["snps"]
    leads = usual["signals"]["lead_snp"]
    order = np.argsort(~snps["snp"].isin(leads).to_numpy(), kind="stable")
    ranked = snps["snp"].to_numpy()[order]
    likely = max(len(leads), np.count_nonzero(snps["pip"] >= 0.2), 1)
    rows = pd.Index(names).get_indexer(ranked[:MAX_CURVES])
    curves = _effect_curves(result, rows)
    means = _genotype_curves(result, rows[: min(likely, MAX_GENOTYPE_SNPS)])
    for table in (curves, means):
        table["snp"] = names.array[table["snp"].to_numpy()]
    basis = pd.DataFrame(result.basis).add_prefix("basis_")
    tables = {
        "curves": curves,
        "genotype_curves": means,
        "heritability": _heritability(result),
        "basis": basis.assign(time=result.times, offset=result.data.offset[result.data.nodes]),
    }
    for table in tables.values():
        table.insert(0, "trait", result.name)
    return tables


def _effect_curves(result: CurveResult, snps: np.ndarray) -> pd.DataFrame:
    """Each SNP's curve per copy of its effect allele, over the draws that include it.

    Most SNPs are in too few draws for quantiles, so the band is a t interval from the moments.
    """
    members, patterns = result.cohort.catalog.patterns, result.draws["patterns"]
    draw, slot = np.nonzero(patterns >= 0)
    entries = members.entries(patterns[draw, slot])
    effects = entries.per_copy(result.draws["effects"][draw, slot])
    kept, means, margins, holder = [], [], [], members.snp[entries.place]
    for snp in snps:
        own = np.flatnonzero(holder == snp)
        # A SNP in two active patterns has the sum of its two curves.
        first = np.flatnonzero(np.diff(draw[entries.owner[own]], prepend=-1))
        if (n := len(first)) >= min(MIN_DRAWS, max(len(patterns), 2)):
            curves = np.add.reduceat(effects[own], first) @ result.basis.T
            kept.append(snp)
            means.append(curves.mean(axis=0))
            margins.append(stdtrit(n - 1, 0.975) * curves.std(axis=0, ddof=1))
    effect, margin = np.ravel(means), np.ravel(margins)
    return pd.DataFrame(
        {
            "snp": np.repeat(np.array(kept, int), len(result.times)),
            "time": np.tile(result.times, len(kept)),
            "effect": effect,
            "lower": effect - margin,
            "upper": effect + margin,
        }
    )


def _heritability(result: CurveResult) -> pd.DataFrame:
    loci, noise = result.variances()
    share = loci / (loci + noise)
    lower, upper = np.quantile(share, [0.025, 0.975], axis=0)
    background = np.nan if result.heritability is None else result.heritability
    return pd.DataFrame(
        {
            "time": result.times,
            "explained": share.mean(axis=0),
            "lower": lower,
            "upper": upper,
            "background": background * (1 - share.mean(axis=0)),
            "noise_sd": np.sqrt(noise.mean(axis=0)),
        }
    )


def _genotype_curves(result: CurveResult, snps: np.ndarray) -> pd.DataFrame:
    """The data's mean and spread by genotype and time. Times with few visits are pooled."""
    data, genotypes = result.data, result.cohort.catalog.study.genotypes
    counts = data.seen.sum(axis=0)
    bins = np.arange(len(counts))
    if np.median(counts) < min(_PER_BIN, data.observed.sum() / 2):
        bins = (counts.cumsum() - counts) // min(_PER_BIN, data.observed.sum())
    who, when = np.nonzero(data.seen)
    cells = pd.DataFrame({"bin": bins[when], "time": data.times[when]})
    # Within a pool, the trend of the mean would count as spread.
    cells["value"] = data.values[who, when] - data.offset[when]
    centres = cells.assign(value=data.offset[when]).groupby("bin").mean()
    tables = []
    for snp, dosages in zip(snps, genotypes.values(snps), strict=True):
        classes = np.round(dosages)
        if len(np.unique(classes)) > 3 or classes.min() < -1 or classes.max() > 2:
            classes = pd.qcut(dosages, 3, labels=False, duplicates="drop")
        elif genotypes.calls is not None:
            classes[classes != dosages] = np.nan  # a missing call, filled with the mean
        groups = cells.assign(genotype=classes[who]).groupby(["genotype", "bin"])["value"]
        table = groups.agg(n="size", mean="mean", sd="std").reset_index().join(centres, on="bin")
        tables.append(table.assign(snp=snp, mean=table["mean"] + table["value"]))
    types = {"snp": int, "genotype": int, "time": float, "n": int, "mean": float, "sd": float}
    table = pd.concat(tables) if tables else pd.DataFrame(columns=list(types))
    return table.loc[table["n"] >= MIN_CLASS, list(types)].astype(types).reset_index(drop=True)
