"""Every option, once. Its key is its name in Python, to which it is passed only if given."""

from typing import Any

Options = dict[str, Any]


def _value(kind: type, metavar: str, text: str) -> Options:
    return {"type": kind, "metavar": metavar, "help": text}


def _file(text: str) -> Options:
    return _value(str, "FILE", text)


def _count(text: str) -> Options:
    return _value(int, "N", text)


def _number(text: str) -> Options:
    return _value(float, "X", text)


def _switch(text: str) -> Options:
    return {"action": "store_true", "help": text}


def _choice(choices: str, text: str) -> Options:
    return {"choices": choices.split(), "type": str.lower, "help": text}


_SEVERAL = {"action": "extend", "nargs": "+"}

OPTIONS: dict[str, Options] = {
    "genotypes": _file("PLINK bed or pgen, VCF, BCF, BGEN or a table; several are stacked")
    | _SEVERAL,
    "cross": _file("an R/qtl csv file, or an R/qtl2 control or zip file, in place of --genotypes"),
    "phenotypes": _file("a row per individual: its id, then its traits"),
    "covariates": _file("a row per individual: its id, then numbers or factors"),
    "trait": _value(str, "NAME", "use only these traits") | _SEVERAL,
    "region": _value(str, "CHR:FROM-TO", "read only these SNPs; CHR alone is a whole chromosome"),
    "kinship": _value(
        str,
        "auto|none|genotypes|FILE",
        "auto allows for relatedness where the genotypes show it (default: auto)",
    ),
    "min_maf": _number("drop SNPs whose minor allele is rarer than this"),
    "max_missing": _number("drop SNPs that are missing in more than this share of individuals"),
    "rank_normal": _switch("replace each trait by the normal scores of its ranks"),
    "catalog": _file("transcripts and their patterns, eQTL credible sets, or a PredictDB file"),
    "expression": _file("individuals x genes, or a phenotype BED, to build the catalog from"),
    "genes": _file("gene, chrom, start and end, or a GTF file"),
    "expression_covariates": _file("the covariates of expression"),
    "window": _value(float, "BP", "on either side of a gene; by default as far as linkage reaches"),
    "n_factors": _count("principal components of expression to adjust it for"),
    "terms": _value(str, "LIST", "enter each pattern once per kind: additive,dominance,epistasis"),
    "pairs": _switch("add every pair of SNPs as an epistasis pattern"),
    "rate": _number("fix the Poisson rate of the number of active candidates, else learned"),
    "g": _number("fix the scale of the prior on effects, else learned"),
    "min_active": _count("the fewest active candidates of a trait (default: 0)"),
    "max_active": _count("the most active candidates; by default no limit binds"),
    "pooled": _switch("let all traits share one size prior"),
    "method": _choice("mcmc stepwise", "sample, or search forward (default: mcmc)"),
    "kernel": _choice(
        "matern matern12 matern32 matern52 pspline", "the prior on effect curves (default: matern)"
    ),
    "residuals": _choice("unstructured independent ar1", "noise over time (default: unstructured)"),
    "pi": _number("for stepwise: use the published prior with this probability, such as 0.2"),
    "proposals": _choice("informed uniform", "both give one posterior (default: informed)"),
    "chains": _count("independent chains (default: 4)"),
    "draws": _count("draws kept per chain; by default 250, or in fit 1,000 up to 32 patterns"),
    "tune": _count("draws discarded per chain; 50 for a time course (default: 25)"),
    "precision": _number(
        "the Monte Carlo error to aim for; 0.02 for a time course (default: 0.008)"
    ),
    "max_effort": _number("the budget for reaching it, in ordinary fits (default: 32)"),
    "cores": _count("the most cores to use; by default all, where they help"),
    "random_seed": _count("makes the run repeatable"),
    "scheduler": _value(str, "ADDRESS", "fit the traits on this Dask cluster"),
    "chunk_size": _count("the most traits that a process fits at once"),
    "interval": _value(float, "P", "add <trait>_lower and <trait>_upper at this probability"),
    "noise": _switch("make it the interval of a new observation, not of the expected value"),
    "n_individuals": _count("individuals"),
    "n_snps": _count("SNPs"),
    "n_transcripts": _count("transcripts, each with one to three eQTLs (default: 40)"),
    "n_traits": _count("traits (default: 2)"),
    "n_causal": _count("causes of each trait (default: 3)"),
    "heritability": _number("the share of variance that they explain (default: 0.4)"),
    "direct_share": _number("the share of them that are SNPs without a transcript"),
    "n_chromosomes": _count("chromosomes (default: 5)"),
    "design": _value(str, "KIND", "the population, such as sibships or f2 (default: unrelated)"),
    "sibship_size": _count("sibs per family (default: 5)"),
    "family_share": _number("the share of variance that sibs have in common for other reasons"),
    "n_decoys": _count("false patterns in the catalog beside each true one (default: 4)"),
    "timecourse": _value(str, "VARIANT", "simulate growth curves: main, weak, null, irregular ...")
    | {"nargs": "?", "const": "main"},
    "n_times": _count("times of measurement"),
    "effect_scale": _number("multiplies the effect curves"),
    "overwrite": _switch("replace an earlier result"),
    "quiet": _switch("print only warnings and errors"),
}

SOURCES = ("genotypes", "cross")
FILTERS = ("region", "min_maf", "max_missing")
STUDY = ("phenotypes", "covariates", "trait", "kinship", *FILTERS, "rank_normal")
EXPRESSION = ("expression", "genes", "expression_covariates", "window", "n_factors")
STRUCTURE = ("rate", "min_active", "max_active")
MODEL = (*STRUCTURE, "g", "pooled")
SAMPLING = (
    *("proposals", "chains", "draws", "tune", "precision", "max_effort"),
    *("cores", "random_seed"),
)
BATCH = ("scheduler", "chunk_size")
CURVES = ("method", "kernel", "residuals", "pi")
CURVE_DEFAULTS = "Here --precision is 0.02 by default, and --max-effort 12 above 2,000 patterns."
SIMULATED_SIZE = ("n_individuals", "n_snps")
SIMULATED_STUDY = (
    *("n_transcripts", "n_traits", "n_causal", "heritability", "direct_share"),
    *("n_chromosomes", "design", "sibship_size", "family_share", "n_decoys"),
)
SIMULATED_CURVES = ("n_times", "effect_scale")


def flag(name: str) -> str:
    return "--seed" if name == "random_seed" else f"--{name.replace('_', '-')}"


def pick(options: Options, *names: str) -> Options:
    """Those of these options that the user gave."""
    return {name: options[name] for name in names if name in options}


def refuse(options: Options, names: tuple[str, ...], why: str) -> None:
    """An option that would have no effect is a mistake."""
    for name in pick(options, *names):
        raise ValueError(f"{flag(name)} {why}")
