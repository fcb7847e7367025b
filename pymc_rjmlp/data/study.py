"""Genotypes, traits, covariates and kinship, joined by id."""

import copy
import logging
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.data.covariates import (
    Coding,
    apply_coding,
    independent_columns,
    learn_coding,
    read_covariates,
)
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.kinship import Kinship
from pymc_rjmlp.data.traits import (
    Traits,
    check_trait,
    choose,
    parse_times,
    read_traits,
    to_normal_scores,
)
from pymc_rjmlp.io.chromosomes import Region, sex_chromosomes
from pymc_rjmlp.io.files import describe, examples, note_dropped
from pymc_rjmlp.io.formats import read_cross
from pymc_rjmlp.io.individuals import IndividualTable, read_individuals

logger = logging.getLogger("pymc_rjmlp")


class Study:
    """The individuals who are genotyped, in the trait table and have all their covariates.

    Parameters
    ----------
    genotypes
        A path, a list or pattern of paths, a data frame, an array or `Genotypes`.
    phenotypes, covariates
        A path, data frame or series, joined by id; or an array in the order of the genotypes.
        Without `phenotypes`, the traits are those in the .fam or .psam file, if any.
    kinship
        'auto' uses the genotypes' kinship where individuals are unequally related, 'genotypes'
        always and 'none' never. A matrix may be given as a file, a data frame or an array.
    region
        'CHR' or 'CHR:FROM-TO': read only these SNPs.
    trait
        The name, or names, of the traits to keep.
    min_maf, max_missing
        Drop SNPs whose minor allele is rarer than this in the study, or that are missing in
        more than this share of the genotyped individuals.
    rank_normal
        Replace each trait by the normal scores of its ranks.
    timecourse
        The table's columns are the times of one trait. A long table is always a time course.

    Attributes
    ----------
    phenotypes : DataFrame
        Individuals x traits, in the order of the genotypes, with NaN where unobserved.
    covariates : DataFrame
        Individuals x numeric columns and indicators of factors, without the intercept.
    trait_columns : list of str
        The names of all the trait table's columns, selected or not.
    notes : list of str
        What was matched, dropped and chosen.
    """

    def __init__(
        self,
        genotypes: Any,
        phenotypes: Any = None,
        covariates: Any = None,
        *,
        kinship: Any = "auto",
        region: Any = None,
        trait: Any = None,
        min_maf: float = 0.0,
        max_missing: float = 1.0,
        rank_normal: bool = False,
        timecourse: bool = False,
    ) -> None:
        for option, value, top in (("min_maf", min_maf, 0.5), ("max_missing", max_missing, 1)):
            if not 0 <= value <= top:
                raise ValueError(f"{option} is {value}, but must be a share from 0 to {top}.")
        self.notes: list[str] = []
        self.trait_columns: list[str] = []
        everyone = Genotypes.read(genotypes, region)
        self._note(
            f"Read {everyone.n_snps:,} SNPs in {everyone.n_individuals:,} individuals.",
            *everyone.notes,
        )
        traits, kept = self._join_traits(phenotypes, everyone, trait, timecourse)
        table, kept = self._join_covariates(covariates, everyone.individuals, kept)
        members = np.flatnonzero(kept)
        self._kinship = Kinship(kinship, everyone, members)
        self.genotypes = everyone.take(individuals=members)
        del everyone  # or filtering would hold a third copy of the calls
        self.genotypes = self._filter(self.genotypes, min_maf, max_missing)

        self.phenotypes: pd.DataFrame = traits.values.reindex(self.individuals)
        self.is_timecourse = timecourse or traits.is_long
        self.curve_name = traits.curve_name
        self._check_traits()
        if rank_normal:
            self.phenotypes = to_normal_scores(self.phenotypes)
            self._note("Each trait is replaced by the normal scores of its ranks.")

        table = table.reindex(self.individuals)
        self.covariate_coding: Coding = learn_coding(table)
        self.covariates: pd.DataFrame = apply_coding(table, self.covariate_coding)
        self._adjust_for_sex()
        self._note_covariates()
        self._note(self._kinship.note)

    @classmethod
    def from_cross(cls, path: Any, covariates: Any = None, **options: Any) -> "Study":
        """Read an R/qtl csv file, or an R/qtl2 control or zip file, with the options of `Study`.

        `phenotypes=` replaces the cross's own traits. Its sex, if both occur, is a covariate.
        """
        cross = read_cross(path)
        region = options.pop("region", None)
        region = None if region is None else Region.parse(region)
        genotypes = Genotypes.from_sources([cross.source(region)], region)
        phenotypes = options.pop("phenotypes", None)
        if phenotypes is None and cross.phenotypes is not None and cross.phenotypes.shape[1]:
            phenotypes = IndividualTable(cross.phenotypes, cross.name)
        return cls(genotypes, phenotypes, covariates, **options)

    @property
    def individuals(self) -> pd.Index:
        return self.genotypes.individuals

    @property
    def traits(self) -> list[str]:
        return list(self.phenotypes.columns)

    @property
    def times(self) -> np.ndarray | None:
        """A time per column of `phenotypes`, if every name is one."""
        return parse_times(self.phenotypes.columns)

    @property
    def kinship(self) -> np.ndarray | None:
        """Individuals x individuals with mean diagonal 1, or None where it is not used."""
        return self._kinship.matrix

    @property
    def kinship_genotypes(self) -> Genotypes | None:
        """The genotypes that `kinship` is computed from, unless it was given or is not used."""
        return self._kinship.genotypes

    @property
    def has_kinship(self) -> bool:
        """Whether `kinship` is a matrix, without the cost of building it."""
        return self._kinship.is_used

    def independent_covariates(self, observed: np.ndarray) -> np.ndarray:
        """The covariate columns that add something among the individuals marked in `observed`."""
        return independent_columns(self.covariates.to_numpy()[np.asarray(observed)])

    def select(self, traits: Any) -> "Study":
        """The same study with only these traits; genotypes and kinship are shared."""
        study = copy.copy(self)
        study.phenotypes = self.phenotypes[choose(self.phenotypes.columns, traits, "The study")]
        study.notes = list(self.notes)
        return study

    def __repr__(self) -> str:
        if self.is_timecourse:
            traits = f"time course {self.curve_name!r} at {len(self.traits):,} times"
        else:
            traits = f"traits: {examples(self.traits, 5) or 'none'}"
        return (
            f"Study({len(self.individuals):,} individuals, {self.genotypes.n_snps:,} SNPs; "
            f"{traits}; covariates: {examples(self.covariates.columns, 5) or 'none'}; "
            f"{'with' if self.has_kinship else 'no'} kinship)"
        )

    def _note(self, *notes: str) -> None:
        for note in notes:
            logger.info(note)
        self.notes.extend(notes)

    def _note_dropped(self, ids: pd.Index, reason: str) -> None:
        self._note(*note_dropped(ids, "individual", reason))

    def _join_traits(
        self, source: Any, everyone: Genotypes, trait: Any, timecourse: bool
    ) -> tuple[Traits, np.ndarray]:
        known = everyone.individuals
        if isinstance(trait, list | tuple) and not trait:
            trait = None
        if isinstance(source, IndividualTable):
            table = source
        elif source is not None:
            table = read_individuals(source, known)
        elif everyone.phenotypes is not None:
            table = IndividualTable(everyone.phenotypes, "the genotypes' own traits", True)
        elif trait is not None or timecourse:
            raise ValueError("There are no traits. Give their table (phenotypes=, --phenotypes).")
        else:
            return Traits(pd.DataFrame(index=known)), np.ones(len(known), dtype=bool)
        self.trait_columns = list(table.cells.columns)
        kept = table.match(known)
        traits = read_traits(table, known, trait, timecourse)
        ids = traits.values.index
        self._note(*traits.notes, f"Matched {kept.sum():,} individuals by id with {table.name}.")
        self._note_dropped(known[~kept], f"with genotypes but no row in {table.name}")
        self._note_dropped(ids[~ids.isin(known)], f"in {table.name} without genotypes")
        return traits, kept

    def _join_covariates(
        self, source: Any, known: pd.Index, kept: np.ndarray
    ) -> tuple[pd.DataFrame, np.ndarray]:
        if source is None:
            return pd.DataFrame(index=known), kept
        name = describe(source, "the covariate table")
        table = read_covariates(source, known)
        listed = known.isin(table.index)
        gaps = table.reindex(known[kept & listed]).isna()
        complete = known.isin(table.dropna().index)
        columns = examples(gaps.columns[gaps.any()])
        self._note_dropped(known[kept & ~listed], f"with no row in {name}")
        self._note_dropped(known[kept & listed & ~complete], f"missing a covariate ({columns})")
        if not (kept & complete).any():
            cause = f"values are missing in {columns}" if columns else "its ids are of others"
            raise ValueError(
                f"{name}: no individual with genotypes and traits (such as "
                f"{examples(known[kept])}) has all its covariates, for {cause}. Fill them in, or "
                "remove the column."
            )
        return table, kept & complete

    def _filter(self, genotypes: Genotypes, min_maf: float, max_missing: float) -> Genotypes:
        failed = {}
        if max_missing < 1:
            reason = f"missing in more than {100 * max_missing:g}% of individuals"
            failed[reason] = genotypes.missing_rate > max_missing
        if min_maf > 0:
            frequency = genotypes.own_mean() / 2
            if ((frequency < 0) | (frequency > 1)).any():
                raise ValueError("min_maf needs genotypes from 0 to 2. Recode them or drop it.")
            reason = f"with a minor allele frequency below {min_maf:g}"
            failed[reason] = np.minimum(frequency, 1 - frequency) < min_maf - 1e-12
        dropped = np.zeros(genotypes.n_snps, dtype=bool)
        for reason, fails in failed.items():
            self._note(*note_dropped(genotypes.snps["snp"][fails & ~dropped], "SNP", reason))
            dropped |= fails
        if dropped.all():
            raise ValueError(f"Every SNP is {' or '.join(failed)}. Loosen min_maf or max_missing.")
        return genotypes.take(snps=np.flatnonzero(~dropped))

    def _check_traits(self) -> None:
        times = self.times
        if self.is_timecourse and times is None:
            others = [name for name in self.traits if parse_times([name]) is None]
            if others and parse_times([n for n in self.traits if n not in others]) is not None:
                raise ValueError(
                    f"Among the columns of the time course, {examples(others, 5)} names no time. "
                    "Remove it, or list the columns that are times (trait=, --trait)."
                )
            raise ValueError(
                f"The columns {examples(self.traits, 5)} are not the distinct times of a time "
                "course. Name them like 4, wk4 or T120, all in the same way, or give a long "
                "table with the columns id, time and value."
            )
        if self.is_timecourse or (times is not None and len(times) >= 3):
            return  # one visit may well be constant or rare
        for name, values in zip(self.traits, self.phenotypes.to_numpy().T, strict=True):
            check_trait(name, values)

    def _adjust_for_sex(self) -> None:
        """Sex and cross direction decide the X genotypes, which would stand in for them.

        In a cross sex is independent of the autosomes, so adjusting for it there only adds power.
        """
        chroms = examples(sorted(sex_chromosomes(self.genotypes.snps["chrom"])))
        design = self.genotypes.design
        if chroms and "sex" not in design:
            self._note(
                f"There are SNPs on {chroms}, but the genotypes do not tell the individuals' sex. "
                "If that is a sex chromosome and both sexes are present, sex must be a covariate."
            )
        why = f"there are SNPs on {chroms}" if chroms else "the cross has both sexes"
        for label, values in design.items():
            if not chroms and not (self.genotypes.is_cross and label == "sex"):
                continue
            shares = pd.Series(values).replace("", "unknown").value_counts(normalize=True)
            shares = shares.sort_index()
            taken = {entry["name"] for entry in self.covariate_coding}
            name = f"{label} in genotypes" if label in taken else label
            entry = {"name": name, "design": label}
            coding = [entry | {"levels": list(shares.index), "shares": shares.tolist()}]
            labels = pd.DataFrame({name: values}, self.individuals).replace("", "unknown")
            wider = pd.concat([self.covariates, apply_coding(labels, coding)], axis=1)
            if (independent_columns(wider.to_numpy()) >= self.covariates.shape[1]).any():
                self.covariates = wider
                self.covariate_coding += coding
                self._note(f"Added {label} as a covariate, since {why}.")

    def _note_covariates(self) -> None:
        for entry in self.covariate_coding:
            if "levels" in entry and "design" not in entry:
                self._note(
                    f"The covariate {entry['name']!r} is a factor with {len(entry['levels']):,} "
                    f"levels ({examples(entry['levels'], 5)})."
                )
        if not self.covariates.shape[1]:
            return
        observed = self.phenotypes.notna()
        if self.is_timecourse:
            observed = observed.any(axis=1).to_frame(self.curve_name)
        sharing: dict[bytes, list[str]] = {}
        for name, rows in zip(observed.columns, observed.to_numpy().T, strict=True):
            sharing.setdefault(rows.tobytes(), []).append(name)
        redundant: dict[tuple[str, ...], list[str]] = {}
        for rows, names in sharing.items():
            kept = self.independent_covariates(np.frombuffer(rows, dtype=bool))
            if len(columns := self.covariates.columns.delete(kept)):
                redundant.setdefault(tuple(columns), []).extend(names)
        for dropped, names in redundant.items():
            self._note(
                f"For {examples(names, 5)}, dropped {len(dropped):,} of the covariate columns as "
                f"constant or collinear with earlier ones: {examples(dropped, 8)}."
            )
