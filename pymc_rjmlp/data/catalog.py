"""The candidates for each trait: transcripts with their patterns, and direct SNPs."""

import copy
import dataclasses
import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.data import catalog_expression, catalog_imports, catalog_table
from pymc_rjmlp.data.catalog_matching import Parts, apply_to, not_yet_direct
from pymc_rjmlp.data.expression_panel import read_panel
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.patterns import ADDITIVE, EPISTASIS, SCORE, TERMS, PatternSet, build_layout
from pymc_rjmlp.data.study import Study
from pymc_rjmlp.io.eqtl_results import has_credible_sets, is_predictdb
from pymc_rjmlp.io.files import describe, examples
from pymc_rjmlp.io.tables import read_table
from pymc_rjmlp.kernels.design import Layout

MAX_PAIR_SNPS = 2000
MAX_WIDTH = 128
_DIRECT_SHARE = 0.5
_PAIR_SHARE = 0.1
_log = logging.getLogger("pymc_rjmlp")


class Catalog:
    """A study's candidates and their patterns. Pattern numbers are rows of `to_frame()`.

    Build one with `read`, `from_dict`, `from_snps`, `from_expression`, `from_credible_sets` or
    `from_predictdb`.

    Attributes
    ----------
    rows : DataFrame
        A row per pattern: `transcript` ('' if direct), `trait` ('' for every trait), `weight`,
        `transcript_weight`, and `candidate`, its place in `candidates`.
    patterns : PatternSet
        The SNPs and the kind of columns of each row.
    genes : DataFrame or None
        The transcripts' positions, where known.
    notes : list of str
        What was matched and dropped.
    """

    def __init__(
        self,
        study: Study,
        rows: pd.DataFrame,
        patterns: PatternSet,
        notes: Sequence[str] = (),
        genes: pd.DataFrame | None = None,
    ) -> None:
        if not len(patterns):
            raise ValueError("The catalog has no patterns. Give it at least one row with a SNP.")
        if (width := patterns.widths.max()) > MAX_WIDTH:
            raise ValueError(
                f"A pattern of the catalog has {width} columns, and the limit is {MAX_WIDTH}. "
                "Use fewer SNPs in it, or enter them as one weighted 'score'."
            )
        self.study, self.patterns, self.genes = study, patterns, genes
        self.rows = rows.reset_index(drop=True)
        self.notes = list(notes)

    @classmethod
    def read(cls, study: Study, source: Any) -> "Catalog":
        """A catalog from a file or a data frame with one row per pattern.

        Its columns are `transcript` and `snps`, and optionally `trait`, `terms`, `weight` and
        `transcript_weight`, and those that `write` adds. Patterns with a SNP that the genotypes
        lack are dropped, and counted. Credible sets and PredictDB models are recognised too.
        """
        if is_predictdb(source):
            return cls.from_predictdb(study, source)
        try:
            table = read_table(source, required=catalog_table.REQUIRED)
        except ValueError:
            if not has_credible_sets(source):
                raise
            return cls.from_credible_sets(study, source)
        parts, share = catalog_table.parse(study, table, describe(source, "the catalog"))
        return cls._announce(study, parts, share)

    @classmethod
    def _announce(cls, study: Study, parts: Parts, direct_share: float) -> "Catalog":
        for note in parts.notes:
            _log.info(note)
        return cls(study, *parts).with_direct_snps(direct_share)

    @classmethod
    def from_credible_sets(cls, study: Study, source: Any, *, direct: bool = True) -> "Catalog":
        """Patterns of one SNP from each of a gene's sets, as tensorQTL or the eQTL Catalogue
        lists them. With `direct`, every SNP is a direct candidate too."""
        parts = catalog_imports.from_credible_sets(study.genotypes, source)
        return cls._announce(study, parts, _DIRECT_SHARE * direct)

    @classmethod
    def from_predictdb(cls, study: Study, source: Any, *, direct: bool = True) -> "Catalog":
        """Each gene's predicted expression in a PredictDB model, as one score pattern."""
        parts = catalog_imports.from_predictdb(study.genotypes, source)
        return cls._announce(study, parts, _DIRECT_SHARE * direct)

    @classmethod
    def from_dict(cls, study: Study, patterns: dict[str, Sequence[Any]]) -> "Catalog":
        """A catalog such as `{"GENE1": [["rs1"], ["rs1", "rs2"]], "GENE2": ["rs7"]}`."""
        rows = [
            (transcript or "", snps if isinstance(snps, str) else ",".join(map(str, snps)))
            for transcript, listed in patterns.items()
            for snps in ([listed] if isinstance(listed, str) else listed)
        ]
        return cls.read(study, pd.DataFrame(rows, columns=["transcript", "snps"]))

    @classmethod
    def from_snps(cls, study: Study, *, terms: Any = None, pairs: bool = False) -> "Catalog":
        """Every SNP as a direct candidate. See `with_terms` and `with_pairs` for the options."""
        patterns = PatternSet.of_width(np.arange(study.genotypes.n_snps)[:, None])
        catalog = cls(study, _direct_rows(len(patterns), 0, 1.0), patterns).with_terms(terms)
        return catalog.with_pairs() if pairs else catalog

    @classmethod
    def from_expression(
        cls,
        study: Study,
        expression: Any,
        genes: Any = None,
        *,
        covariates: Any = None,
        window: float | None = None,
        direct: bool = True,
        genotypes: Any = None,
        n_factors: int | None = None,
        rank_normal: bool = True,
        cores: int | None = None,
        progressbar: bool = True,
        random_seed: int | None = 0,
    ) -> "Catalog":
        """Each transcript's likely configurations of cis-eQTLs, weighted by their posterior.

        A transcript's own weight is its probability of having a cis-eQTL. The study's traits and
        covariates play no part.

        Parameters
        ----------
        expression, genes
            Individuals x genes, and the genes' positions (a table or a GTF file), which a
            phenotype BED brings along.
        covariates
            Those of expression.
        window
            Base pairs on either side of a gene; by default, from how far linkage reaches.
        direct
            Add every SNP as a direct candidate; together they get half of the prior weight.
        genotypes
            Those of the expression cohort, if the study does not hold it.
        n_factors
            Principal components of expression to add to the covariates. By default there are
            none in a cross, among few genes, or if `covariates` is given.
        rank_normal
            Replace each gene's values by the normal scores of their ranks, unless that would
            weaken a strong eQTL.
        """
        cohort = study.genotypes if genotypes is None else Genotypes.read(genotypes)
        panel = read_panel(cohort, expression, genes, covariates, rank_normal)
        options = window, n_factors, cores, progressbar, random_seed
        parts = catalog_expression.build(panel, *options)
        if genotypes is not None:
            parts = apply_to(study.genotypes, parts, cohort.snps, "the expression cohort's catalog")
        return cls._announce(study, parts, _DIRECT_SHARE * direct)

    def with_terms(self, terms: Any) -> "Catalog":
        """Enter each pattern once per kind of columns, such as "additive,epistasis".

        The kinds share the pattern's weight, so the posterior says which one it needs. Scores stay
        as they are, and a single SNP has no epistasis and no score. A new score weights its SNPs
        by their eQTL effects, or equally where those are unknown.
        """
        if terms is None:
            return self
        kinds = np.array(catalog_table.parse_terms(terms), np.int8)
        old = np.repeat(np.arange(len(self)), len(kinds))
        new = np.tile(kinds, len(self))
        new[np.isin(new, [EPISTASIS, SCORE]) & (self.patterns.sizes[old] == 1)] = ADDITIVE
        new[self.patterns.terms[old] == SCORE] = SCORE
        old, new = np.divmod(np.unique(old * len(TERMS) + new), len(TERMS))
        rows = self.rows.iloc[old].assign(weight=lambda r: r["weight"] / np.bincount(old)[old])
        patterns = dataclasses.replace(self.patterns.take(old), terms=new.astype(np.int8))
        if patterns.effect is not None:
            is_known = ~np.logical_or.reduceat(np.isnan(patterns.effect), patterns.start[:-1])
            is_new = (new == SCORE) & (self.patterns.terms[old] != SCORE) & is_known
            np.copyto(patterns.coefficient, patterns.effect, where=is_new.repeat(patterns.sizes))
        return Catalog(self.study, rows, patterns, self.notes, self.genes)

    def with_direct_snps(self, share: float = _DIRECT_SHARE) -> "Catalog":
        """Add each SNP that is not yet a direct candidate; they get `share` of the prior weight."""
        if not 0 <= share < 1:
            raise ValueError(f"share is {share!r}, but must be at least 0 and below 1.")
        snps = not_yet_direct(self.rows, self.patterns, self.study.genotypes.n_snps)
        if not share or not len(snps):
            return self
        return self._with_direct(PatternSet.of_width(snps[:, None]), share)

    def with_pairs(self) -> "Catalog":
        """Add every pair of SNPs as an epistasis pattern; together they get a tenth of the weight.

        With equal weights, two additive SNPs would lose to their own pair, which pays the size
        prior once instead of twice.
        """
        n_snps = self.study.genotypes.n_snps
        if not 2 <= n_snps <= MAX_PAIR_SNPS:
            raise ValueError(
                f"A search over all pairs takes 2 to {MAX_PAIR_SNPS:,} SNPs, and there are "
                f"{n_snps:,}. Choose a region (region=, --region), or thin the markers."
            )
        pairs = np.column_stack(np.triu_indices(n_snps, 1))
        return self._with_direct(PatternSet.of_width(pairs, EPISTASIS), _PAIR_SHARE)

    def _with_direct(self, patterns: PatternSet, share: float) -> "Catalog":
        weight = self.transcript_weights.sum() * share / (1 - share) / len(patterns)
        rows = pd.concat([self.rows, _direct_rows(len(patterns), self.n_candidates, weight)])
        return Catalog(self.study, rows, self.patterns + patterns, self.notes, self.genes)

    def __len__(self) -> int:
        return len(self.patterns)

    @cached_property
    def n_candidates(self) -> int:
        return int(self.rows["candidate"].max()) + 1

    @cached_property
    def _first_rows(self) -> np.ndarray:
        first = np.empty(self.n_candidates, np.int64)
        first[self.rows["candidate"].to_numpy()[::-1]] = np.arange(len(self))[::-1]
        return first

    @property
    def candidates(self) -> pd.DataFrame:
        """A row per candidate, in the order that `transcript_weights` follows: its `name` (the
        transcript, or else its SNPs), whether it `is_direct`, and its `weight`."""
        first = self.to_frame(self._first_rows)
        direct = first["transcript"] == ""
        names = first["transcript"].where(~direct, first["snps"])
        table = {"name": names, "is_direct": direct, "weight": first["transcript_weight"]}
        return pd.DataFrame(table).reset_index(drop=True)

    @property
    def transcript_weights(self) -> np.ndarray:
        return self.rows["transcript_weight"].to_numpy()[self._first_rows]

    @property
    def eqtl_effects(self) -> np.ndarray | None:
        """Beside `patterns.snp`, the effect on the transcript per copy of the effect allele."""
        return self.patterns.effect

    def to_frame(self, patterns: np.ndarray | None = None) -> pd.DataFrame:
        """The catalog, or some of its patterns, as a table indexed by pattern number."""
        patterns = np.arange(len(self)) if patterns is None else patterns
        chosen = self.patterns.take(patterns)
        table = self.rows.iloc[patterns].drop(columns="candidate")
        table.insert(1, "snps", chosen.join(self.study.genotypes.snps["snp"].iloc[chosen.snp]))
        table.insert(2, "terms", np.array(TERMS)[chosen.terms])
        return table

    def write(self, path: Any, *, overwrite: bool = False) -> None:
        """Save the catalog with positions and alleles, so that it applies to other genotypes."""
        parts = Parts(self.rows, self.patterns, self.notes, self.genes)
        catalog_table.write(parts, self.study.genotypes, path, overwrite)

    def select(self, traits: Any) -> "Catalog":
        """The same catalog for only these traits of the study."""
        _ = self.layout  # built first, so that the copies share it
        catalog = copy.copy(self)
        catalog.study = self.study.select(traits)
        return catalog

    @cached_property
    def layout(self) -> Layout:
        return build_layout(self.study.genotypes, self.patterns, self.rows["candidate"].to_numpy())

    def only_gaps_vary(self, among: np.ndarray) -> np.ndarray:
        """The patterns that have no SNP but those of `Genotypes.only_gaps_vary`."""
        of_snp = self.study.genotypes.only_gaps_vary(among)
        return np.logical_and.reduceat(of_snp[self.patterns.snp], self.patterns.start[:-1])

    @cached_property
    def _general_log_weights(self) -> tuple[np.ndarray, np.ndarray] | None:
        return (
            self._log_weights(np.ones(len(self), bool))
            if (self.rows["trait"] == "").all()
            else None
        )

    def log_weights(self, trait: str) -> tuple[np.ndarray, np.ndarray]:
        """A trait's log weights of candidates and of patterns; −inf where one is not on offer."""
        return self._general_log_weights or self._log_weights(
            self.rows["trait"].isin(["", trait]).to_numpy()
        )

    def _log_weights(self, offered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        candidate = np.zeros(self.n_candidates)
        rows = self.rows[["candidate", "transcript_weight"]][offered]
        candidate[rows["candidate"].to_numpy()] = rows["transcript_weight"].to_numpy()
        with np.errstate(divide="ignore"):
            return np.log(candidate), np.log(self.rows["weight"].to_numpy() * offered)

    def __repr__(self) -> str:
        names = self.rows["transcript"].iloc[self._first_rows]
        transcripts = names[names != ""]
        shown = f" ({examples(transcripts)})" if len(transcripts) else ""
        return (
            f"Catalog({len(transcripts):,} transcripts{shown}, "
            f"{len(names) - len(transcripts):,} direct candidates, {len(self):,} patterns)"
        )


def _direct_rows(n: int, first_candidate: int, weight: float) -> pd.DataFrame:
    shared = {"transcript": "", "trait": "", "weight": 1.0, "transcript_weight": weight}
    return pd.DataFrame(shared | {"candidate": first_candidate + np.arange(n)})
