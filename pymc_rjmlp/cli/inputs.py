"""From a command's options to its study and its catalog."""

from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pandas as pd

from pymc_rjmlp.cli.options import EXPRESSION, STUDY, Options, flag, pick, refuse
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.catalog_table import parse_terms
from pymc_rjmlp.data.covariates import check_covariate_file
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.study import Study
from pymc_rjmlp.io.chromosomes import Region
from pymc_rjmlp.io.files import existing
from pymc_rjmlp.io.formats import read_cross
from pymc_rjmlp.io.output import check_file, writing

_FILES = (
    "cross",
    "phenotypes",
    "covariates",
    "catalog",
    "expression",
    "genes",
    "expression_covariates",
)


def check_inputs(options: Options) -> None:
    """Catch the slips that would otherwise show only after the genotypes are read."""
    check_covariate_file(options.get("covariates"))
    for name in pick(options, *_FILES).values():
        existing(name)
    if "expression" not in options:
        refuse(options, EXPRESSION, "describes expression, so it needs --expression.")
    if "terms" in options:
        parse_terms(options["terms"])


def input_role(path: Path, options: Options) -> str | None:
    """What the command reads from this resolved path, if it reads it."""
    inputs = [(flag(name), given) for name, given in pick(options, *_FILES).items()]
    inputs += [("--genotypes", given) for given in options.get("genotypes", ())]
    if "folder" in options:
        folder = options["folder"]
        inputs += [("part of the fit", given) for given in (folder, Path(folder, "posterior.nc"))]
    roles = {Path(given).expanduser().resolve(): role for role, given in inputs}
    return roles.get(path)


def check_output_file(options: Options) -> None:
    out = check_file(options["out"], overwrite=True)
    if role := input_role(out, options):
        raise ValueError(
            f"{options['out']}: this is both {role} and --out. Give --out another name."
        )
    check_file(options["out"], options.get("overwrite", False))
    nearest = next(folder for folder in out.parents if folder.exists())
    with writing(options["out"]):
        TemporaryFile(dir=nearest).close()


def read_genotypes(options: Options) -> Genotypes:
    """Everyone who is genotyped."""
    if "cross" not in options:
        return Genotypes.read(options["genotypes"], options.get("region"))
    region = Region.parse(options["region"]) if "region" in options else None
    return Genotypes.from_sources([read_cross(options["cross"]).source(region)], region)


def read_catalog(options: Options, terminal: Terminal, timecourse: bool = False) -> Catalog:
    """The study's candidates, before --terms and --pairs."""
    given = pick(options, *STUDY) | {"timecourse": timecourse}
    everyone = read_genotypes(options) if "expression" in options else None
    if "cross" in options:
        study = Study.from_cross(options["cross"], **given)
    else:
        study = Study(options["genotypes"] if everyone is None else everyone, **given)
    if not study.traits:
        raise ValueError("The genotypes bring no traits. Give their table with --phenotypes.")
    if study.is_timecourse and not timecourse:
        raise ValueError(
            f"{options.get('phenotypes', 'The trait table')}: it has several rows per individual, "
            "as a time course has. Use `rjmlp timecourse`."
        )
    if "catalog" in options:
        return Catalog.read(study, options["catalog"])
    if everyone is None:
        return Catalog.from_snps(study)
    if everyone.n_individuals == len(study.individuals):
        return from_expression(study, options, terminal)
    # Individuals without a trait still tell of the eQTLs.
    kept = pd.Index(everyone.snps["snp"]).get_indexer(study.genotypes.snps["snp"])
    return from_expression(study, options, terminal, genotypes=everyone.take(snps=kept))


def from_expression(study: Study, options: Options, terminal: Terminal, **more: Any) -> Catalog:
    return Catalog.from_expression(
        study,
        covariates=options.get("expression_covariates"),
        progressbar=terminal.shows_progress,
        **pick(options, "expression", "genes", "window", "n_factors", "cores"),
        **more,
    )


def widen(catalog: Catalog, options: Options, terminal: Terminal) -> Catalog:
    catalog = catalog.with_terms(options.get("terms"))
    catalog = catalog.with_pairs() if options.get("pairs") else catalog
    terminal.note(
        f"Searching {catalog.n_candidates:,} candidates ({len(catalog):,} patterns) in "
        f"{len(catalog.study.individuals):,} individuals."
    )
    return catalog
