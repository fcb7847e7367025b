"""A catalog's transcripts and patterns, from their expression."""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from pymc_rjmlp.data.catalog_imports import transcript_rows
from pymc_rjmlp.data.catalog_matching import Parts
from pymc_rjmlp.data.covariates import (
    independent_columns,
)
from pymc_rjmlp.data.expression_panel import Panel
from pymc_rjmlp.data.patterns import PatternSet, build_layout
from pymc_rjmlp.data.seeds import whole_seed
from pymc_rjmlp.eqtl.configurations import Configurations, find_configurations, window_design
from pymc_rjmlp.eqtl.window import POPULATION_WINDOW, cross_window, log_distance_prior
from pymc_rjmlp.io.files import examples, note_dropped


def _hidden_factors(panel: Panel, n_factors: int | None, is_cross: bool) -> np.ndarray:
    """Principal components of the expression that the known covariates leave.

    They would hide eQTLs among few genes, where a component is one gene's own variation, and in a
    cross, where it is often a regulator's locus acting on many genes.
    """
    n, n_genes = panel.values.shape
    if n_factors is None:
        is_wanted = not panel.has_own_covariates and not is_cross and n_genes >= 500
        n_factors = min(n // 20, n_genes // 50, 30) if is_wanted else 0
    if n_factors not in range(min(n // 2, n_genes - 1) + 1):
        raise ValueError(
            f"n_factors is {n_factors!r}. With {n:,} individuals and {n_genes:,} genes it must be "
            f"a whole number from 0 to {min(n // 2, n_genes - 1)}."
        )
    if not (n_factors := int(n_factors)):
        return np.zeros((n, 0))
    known = np.column_stack([np.ones(n), panel.covariates])
    values = np.nan_to_num(panel.values.to_numpy())
    values -= known @ np.linalg.lstsq(known, values)[0]
    if n <= n_genes:
        return np.linalg.eigh(values @ values.T)[1][:, -n_factors:]
    return values @ np.linalg.eigh(values.T @ values)[1][:, -n_factors:]


def _cis_snps(panel: Panel, window: Any) -> tuple[list[np.ndarray], int, bool]:
    """Each gene's SNPs, as rows of the genotypes; the window; and whether this is a cross."""
    snps, genes = panel.genotypes.snps, panel.genes
    chrom, names = pd.factorize(snps["chrom"])
    pos = snps["pos"].to_numpy()
    order = np.lexsort((pos, chrom))
    order = order[((pos > 0) & (snps["chrom"] != "").to_numpy())[order]]
    if not len(order):
        raise ValueError(
            "The genotypes have no positions, so no SNP is known to lie near a gene. Give them as "
            "PLINK, VCF or BGEN files, or write the catalog yourself."
        )
    chrom, pos = chrom[order], pos[order]
    reach = cross_window(chrom, pos, lambda places: panel.genotypes.values(order[places]))
    if window is None:
        window = reach or POPULATION_WINDOW
    if not isinstance(window, Real) or not 0 <= float(window) < 2**40:
        raise ValueError(f"window is {window!r}. Give base pairs, such as 1000000.")
    window = int(float(window))
    on = names.get_indexer(genes["chrom"])
    key = (chrom << 42) + pos
    low = np.searchsorted(key, (on << 42) + np.maximum(genes["start"].to_numpy() - window, 0))
    high = np.searchsorted(key, (on << 42) + genes["end"].to_numpy() + window, side="right")
    if (low >= high).all():
        shown = [
            examples(t["chrom"].head(4) + ":" + t[column].head(4).astype(str))
            for t, column in ((genes, "start"), (snps, "pos"))
        ]
        raise ValueError(
            f"No gene (such as at {shown[0]}) has a SNP (such as at {shown[1]}) within "
            f"{window:,} bp. Check the chromosomes' names and the genome build, or widen the "
            "window (window=, --window)."
        )
    return [order[a:b] for a, b in zip(low, high, strict=True)], window, reach is not None


def _map_genes(
    panel: Panel,
    cis: list[np.ndarray],
    window: int,
    factors: np.ndarray,
    cores: int,
    progressbar: bool,
    seed: int,
) -> list[Configurations | None]:
    genotypes, names = panel.genotypes, panel.genes["gene"].tolist()
    each = np.arange(genotypes.n_snps)
    sources = build_layout(genotypes, PatternSet.of_width(each[:, None]), each).sources
    values = np.ascontiguousarray(panel.values.to_numpy().T)
    measured = None if panel.measured is None else panel.measured.fillna(0.0).to_numpy().T
    pos, spans = genotypes.snps["pos"].to_numpy(), panel.genes[["start", "end"]].to_numpy()
    columns = np.column_stack([panel.covariates, factors])

    def covariates_among(observed: np.ndarray) -> np.ndarray:
        kept = columns[:, independent_columns(columns[observed])]
        return np.column_stack([np.ones(len(kept)), kept])

    complete = covariates_among(np.ones(len(columns), bool))

    def map_gene(j: int) -> Configurations | None:
        if not len(cis[j]):
            return None
        observed = ~np.isnan(values[j])
        covariates = complete if observed.all() else covariates_among(observed)
        design = window_design(sources, cis[j], observed, covariates)
        design.varies &= ~genotypes.only_gaps_vary(observed, cis[j])
        rng = np.random.default_rng([seed, zlib.crc32(names[j].encode())])
        (start, end), at = spans[j], pos[cis[j]]
        log_prior = log_distance_prior(np.maximum(start - at, at - end), window)
        return find_configurations(
            design,
            np.nan_to_num(values[j]),
            log_prior,
            rng,
            measured=None if measured is None else measured[j],
        )

    pool = ThreadPoolExecutor(cores)
    try:
        with threadpool_limits(1):
            found = pool.map(map_gene, range(len(names)))
            if progressbar:
                console = Console(stderr=True)
                found = iter(track(found, "Mapping cis-eQTLs", len(names), console=console))
            return list(found)
    finally:
        pool.shutdown(cancel_futures=True)  # or an interrupt would wait for every gene


def build(
    panel: Panel,
    window: Any,
    n_factors: int | None,
    cores: int | None,
    progressbar: bool,
    random_seed: int | None,
) -> Parts:
    """A catalog's parts, for the panel's own genotypes."""
    for option, value, least in (("cores", cores, 1), ("random_seed", random_seed, 0)):
        if value is not None and not (isinstance(value, Integral) and value >= least):
            raise ValueError(f"{option} is {value!r}, but must be a whole number, {least} or more.")
    cis, width, is_cross = _cis_snps(panel, window)
    factors = _hidden_factors(panel, n_factors, is_cross)
    seed = whole_seed(random_seed)
    cores = cores or min(os.cpu_count() or 1, 8)
    found = _map_genes(panel, cis, width, factors, cores, progressbar, seed)

    names, is_near = panel.genes["gene"], np.array([len(snps) > 0 for snps in cis])
    mapped = [(j, c) for j, c in enumerate(found) if c is not None]
    if not mapped:
        raise ValueError(
            f"In {len(panel.values):,} individuals with {panel.covariates.shape[1]:,} covariates, "
            "no gene varies and has a SNP nearby that does. Use fewer covariates of expression."
        )
    sizes = np.concatenate([(c.snps >= 0).sum(axis=1) for _, c in mapped])
    snp = np.concatenate([cis[j][c.snps[c.snps >= 0]] for j, c in mapped])
    effect = np.concatenate([c.effects[c.snps >= 0] for _, c in mapped])
    start, terms = np.concatenate([[0], sizes.cumsum()]), np.zeros(len(sizes), np.int8)
    candidate = np.repeat(np.arange(len(mapped)), [len(c.probability) for _, c in mapped])
    probability = np.concatenate([c.probability for _, c in mapped])
    total = np.bincount(candidate, probability)
    genes = panel.genes.iloc[[j for j, _ in mapped]].reset_index(drop=True)
    weights = probability / total[candidate], np.minimum(total, 1.0)[candidate]
    rows = transcript_rows(genes["gene"], candidate, *weights)
    why = ", chosen from how far linkage reaches" if window is None else ""
    notes = [
        *panel.notes,
        f"The cis window is {width:,} bp on either side of a gene{why}.",
        *note_dropped(names[~is_near], "gene", "without a SNP in the window"),
        *note_dropped(
            names[is_near & ~names.isin(genes["gene"])],
            "gene",
            "in which, or near which, nothing varies beyond the covariates",
        ),
    ]
    if factors.shape[1]:
        notes.append(
            f"Expression is adjusted for its first {factors.shape[1]} principal components."
        )
    notes.append(
        f"The catalog has {len(rows):,} patterns of {len(genes):,} transcripts, of which "
        f"{(total > 0.95).sum():,} have a cis-eQTL with a probability above 0.95."
    )
    return Parts(rows, PatternSet(start, snp, terms, np.ones(len(snp)), effect), notes, genes)
