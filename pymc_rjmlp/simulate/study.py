"""A whole study: genotypes, expression with cis-eQTLs, and traits that act through them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from pymc_rjmlp.simulate.genome import Genome, numbered, require_at_least, simulate_genome
from pymc_rjmlp.simulate.simulation import Simulation
from pymc_rjmlp.simulate.traits import require_shares, simulate_trait

CIS_SNPS = 12  # eQTLs lie at most this many SNPs from their gene
GENE_BP = 30_000
EXPRESSION_HERITABILITY = {1: 0.3, 2: 0.45, 3: 0.6}  # by the number of eQTLs
MIN_FREQUENCY = 0.15
WEAK_LINKAGE = 0.1  # as a squared correlation


class _Gene(NamedTuple):
    name: str
    cis: np.ndarray
    eqtls: np.ndarray
    expression: np.ndarray
    genetic: np.ndarray


def simulate_study(
    n_individuals: int = 500,
    n_snps: int = 1500,
    n_transcripts: int = 40,
    n_traits: int = 2,
    n_causal: int = 3,
    heritability: float = 0.4,
    *,
    direct_share: float = 1 / 3,
    n_chromosomes: int = 5,
    design: str = "unrelated",
    sibship_size: int = 5,
    family_share: float = 0.0,
    n_decoys: int = 4,
    seed: int | None = None,
) -> Simulation:
    """Simulate a study whose truth is known. The defaults are the demo's.

    Each transcript has one to three cis-eQTLs, which no other transcript shares. Each
    trait has ``n_causal`` causes of equal size, which together explain ``heritability`` of
    the variance that the covariates (male, age) leave. ``direct_share`` of the causes,
    rounded down, are direct SNPs, and all are when there are no transcripts. The others
    act through the genetic part of a transcript's expression, the first of them
    through a transcript with the most eQTLs.

    The catalog hides each transcript's true pattern, and each direct SNP, among up to
    ``n_decoys`` false ones. See ``simulate_genome`` for the designs; ``family_share`` is
    the share of a trait's variance that sibs have in common for other reasons.
    """
    require_at_least(1, n_traits=n_traits)
    require_at_least(0, n_transcripts=n_transcripts, n_causal=n_causal, n_decoys=n_decoys)
    require_shares(heritability, family_share)
    if not 0 <= direct_share <= 1:
        raise ValueError(f"direct_share is {direct_share}. Give a share between 0 and 1.")
    if family_share and design != "sibships":
        raise ValueError(f"family_share is {family_share}, which needs design='sibships'.")
    rng = np.random.default_rng(seed)
    genome = simulate_genome(
        n_individuals,
        n_snps,
        n_chromosomes=n_chromosomes,
        design=design,
        sibship_size=sibship_size,
        seed=rng,
    )
    if n_transcripts > n_snps:
        raise ValueError(
            f"n_transcripts is {n_transcripts} but n_snps is {n_snps}. "
            "Each transcript needs an eQTL of its own: ask for more SNPs."
        )
    n_causal = n_causal if heritability else 0
    n_direct = int(n_causal * direct_share + 1e-9) if n_transcripts else n_causal
    if n_causal - n_direct > n_transcripts:
        raise ValueError(
            f"n_causal is {n_causal}, which takes {n_causal - n_direct} transcripts, but "
            f"n_transcripts is {n_transcripts}. Ask for fewer causes or more transcripts."
        )
    genes = _simulate_genes(genome, n_transcripts, rng)
    free = np.setdiff1d(np.arange(n_snps), [snp for gene in genes for snp in gene.eqtls])
    if n_direct > len(free):
        raise ValueError(
            f"n_causal is {n_causal}, which takes {n_direct} direct SNPs, but only {len(free)} "
            "SNPs are not eQTLs. Ask for fewer causes or more SNPs."
        )

    ids, names = genome.ids, genome.snps["snp"].to_numpy()
    covariates = pd.DataFrame(
        {"male": rng.integers(2, size=len(ids)), "age": rng.integers(20, 71, len(ids))}, ids
    )
    direct = np.array([rng.choice(free, n_direct, replace=False) for _ in range(n_traits)])
    direct_dosages = np.split(genome.take(direct.ravel()), n_traits, axis=1)
    phenotypes, truth = {}, []
    for name, snps, dosages in zip(
        numbered("trait", n_traits), direct, direct_dosages, strict=True
    ):
        mediators = _choose_mediators(genes, n_causal - n_direct, rng)
        columns = np.column_stack([*(gene.genetic for gene in mediators), dosages])
        trait = simulate_trait(
            columns,
            np.arange(n_causal),
            heritability,
            rng,
            families=genome.families,
            family_share=family_share,
        )
        phenotypes[name] = 10 + trait.values + covariates.to_numpy() @ rng.normal(0, [0.5, 0.02])
        causes = [(gene.name, ",".join(names[gene.eqtls])) for gene in mediators]
        causes += [("", snp) for snp in names[snps]]
        shares = (columns * trait.effects).var(axis=0) / trait.values.var()
        truth += [(name, *cause, share) for cause, share in zip(causes, shares, strict=True)]

    rows = [
        (gene.name, ",".join(names[list(pattern)]))
        for gene in genes
        for pattern in _patterns_with_decoys(gene, n_decoys, rng)
    ]
    decoys = rng.choice(free, min(len(free), n_decoys * max(direct.size, 1)), replace=False)
    rows += [("", snp) for snp in names[np.union1d(direct, decoys).astype(int)]]
    expression = pd.DataFrame({gene.name: gene.expression for gene in genes}, ids)
    return Simulation(
        genome,
        pd.DataFrame(phenotypes, ids),
        pd.DataFrame(truth, columns=["trait", "transcript", "snps", "variance_explained"]),
        covariates,
        expression if genes else None,
        _gene_table(genome, genes) if genes else None,
        pd.DataFrame(rows, columns=["transcript", "snps"]),
    )


def _simulate_genes(genome: Genome, n_genes: int, rng: Generator) -> list[_Gene]:
    """One gene in the middle of each of ``n_genes`` equal stretches of SNPs."""
    chrom = genome.snps["chrom"].to_numpy()
    edges = np.linspace(0, len(chrom), n_genes + 1).astype(int)
    n_eqtls = rng.permutation(np.resize([3, 2, 1], n_genes))
    genes = []
    for name, start, stop, count in zip(
        numbered("gene", n_genes), edges[:-1], edges[1:], n_eqtls, strict=True
    ):
        middle = (start + stop) // 2
        cis = np.arange(max(start, middle - CIS_SNPS), min(stop, middle + CIS_SNPS + 1))
        cis = cis[chrom[cis] == chrom[middle]]
        dosages = genome.take(cis)
        chosen = _choose_eqtls(dosages, count, rng)
        trait = simulate_trait(dosages, chosen, EXPRESSION_HERITABILITY[len(chosen)], rng)
        genes.append(_Gene(name, cis, cis[chosen], trait.values, trait.genetic))
    return genes


def _choose_eqtls(dosages: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Random columns, as far as possible common ones in weak linkage with each other."""
    count = min(count, dosages.shape[1])
    centred = dosages - dosages.mean(axis=0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    r2 = (unit.T @ unit) ** 2
    rare = np.abs(dosages.mean(axis=0) / 2 - 0.5) > 0.5 - MIN_FREQUENCY
    sets = np.argsort(rng.random((200, len(r2))), axis=1)[:, :count]
    first, second = np.triu_indices(count, 1)
    linkage = r2[sets[:, first], sets[:, second]].max(axis=1, initial=WEAK_LINKAGE)
    return np.sort(sets[np.argmin(linkage + 0.2 * rare[sets].sum(axis=1))])


def _choose_mediators(genes: list[_Gene], count: int, rng: Generator) -> list[_Gene]:
    if count == 0:
        return []
    shuffled = [genes[number] for number in rng.permutation(len(genes))]
    # No neighbour or direct SNP can stand in for a pattern of several unlinked SNPs.
    clearest = max(shuffled, key=lambda gene: len(gene.eqtls))
    return [clearest, *(gene for gene in shuffled if gene is not clearest)][:count]


def _patterns_with_decoys(gene: _Gene, n_decoys: int, rng: Generator) -> list[tuple[int, ...]]:
    """Sorted by position, so that the order does not give the true one away."""
    sizes = np.minimum(rng.integers(1, 4, n_decoys), len(gene.cis))
    decoys = (np.sort(rng.choice(gene.cis, size, replace=False)) for size in sizes)
    return sorted({tuple(pattern) for pattern in (gene.eqtls, *decoys)})


def _gene_table(genome: Genome, genes: list[_Gene]) -> pd.DataFrame:
    sites = genome.snps.iloc[[gene.cis[len(gene.cis) // 2] for gene in genes]]
    start = np.maximum(1, sites["pos"].to_numpy() - GENE_BP // 2)
    return pd.DataFrame(
        {
            "gene": [gene.name for gene in genes],
            "chrom": sites["chrom"].to_numpy(),
            "start": start,
            "end": start + GENE_BP,
        }
    )
