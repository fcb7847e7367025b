"""A simulated study beside its truth, in memory and on disk."""

import os
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from pymc_rjmlp.io.output import writing
from pymc_rjmlp.simulate.genome import Genome


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """The tables of a study. Those of individuals are indexed by ``id``.

    ``truth`` has a row per cause: trait, transcript (empty for a direct SNP), snps and
    variance_explained. ``curves`` holds a time course's true effects: snp, time, effect.
    A table that does not apply is None.
    """

    genome: Genome
    phenotypes: pd.DataFrame
    truth: pd.DataFrame
    covariates: pd.DataFrame | None = None
    expression: pd.DataFrame | None = None
    genes: pd.DataFrame | None = None
    catalog: pd.DataFrame | None = None
    curves: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return (
            f"<Simulation: {len(self.genome.families)} individuals, {len(self.snps)} SNPs, "
            f"{len(self.truth)} true causes>"
        )

    @property
    def snps(self) -> pd.DataFrame:
        """The map: snp, chrom, pos, effect_allele, other_allele."""
        return self.genome.snps

    @cached_property
    def genotypes(self) -> pd.DataFrame:
        """Dosages, individuals × SNPs, a byte each. ``write`` never builds this table."""
        dosages = self.genome.take(np.arange(len(self.snps)))
        return pd.DataFrame(dosages, self.genome.ids, self.snps["snp"].tolist(), copy=False)

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Write genotypes.bed, .bim, .fam and a TSV per table; no file is ever replaced."""
        folder = Path(folder).expanduser()
        tables = {
            f"{item.name}.tsv": table
            for item in fields(self)
            if isinstance(table := getattr(self, item.name), pd.DataFrame)
        }
        names = [*tables, "genotypes.fam", "genotypes.bim", "genotypes.bed"]
        if folder.is_file():
            raise ValueError(f"{folder} is a file. Name a folder for the simulated data.")
        for name in names:
            if (folder / name).exists():
                raise ValueError(f"{folder} already holds {name}. Choose another folder.")
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        # An interrupted run then leaves nothing that would block the next.
        with writing(folder), TemporaryDirectory(dir=folder) as staging:
            self.genome.write_bed(Path(staging, "genotypes.bed"))
            for name, table in tables.items():
                index = table.index.name == "id"
                table.to_csv(
                    Path(staging, name), sep="\t", index=index, na_rep="NA", float_format="%.8g"
                )
            for name in names:
                Path(staging, name).rename(folder / name)
        return folder
