"""The commands and their options. Nothing heavy is imported, so that help is quick."""

import argparse
from collections.abc import Collection
from typing import Any, NoReturn

import pymc_rjmlp
from pymc_rjmlp.cli import options as o

_STATUS = (
    "Exit status: 0 done; 2 a mistake in the input; 3 the outputs are written, but a trait has "
    "not converged; 130 interrupted."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:  # type: ignore[override]
        print(f"rjmlp {pymc_rjmlp.__version__}")
        parser.exit()


def _add(group: Any, *names: str, required: Collection[str] = ()) -> None:
    for name in names:
        group.add_argument(o.flag(name), dest=name, required=name in required, **o.OPTIONS[name])


def _add_inputs(command: argparse.ArgumentParser, *names: str) -> None:
    group = command.add_argument_group("inputs")
    _add(group.add_mutually_exclusive_group(required=True), *o.SOURCES)
    _add(group, *names)


def _add_output(
    command: argparse.ArgumentParser, metavar: str, text: str, *names: str, required: bool = True
) -> None:
    group = command.add_argument_group("output")
    group.add_argument("--out", metavar=metavar, required=required, help=text)
    _add(group, *names, "quiet")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="rjmlp",
        description="Exact Bayesian fine-mapping of SNPs, transcripts and multi-SNP patterns. "
        "Start with `rjmlp demo`.",
        epilog=_STATUS,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="show the version"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=text,
            description=f"{text[0].upper()}{text[1:]}.",
            epilog=_STATUS,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )

    demo = command("demo", "fit simulated data, and show the findings beside the truth")
    where = "the folder of results; by default a new one, rjmlp-demo or rjmlp-demo-2 ..."
    _add_output(demo, "DIR", where, "overwrite", required=False)

    fit = command("fit", "find the SNPs and transcripts behind each trait")
    _add_inputs(fit, *o.STUDY)
    candidates = fit.add_argument_group("candidates", "Without a catalog, every SNP is one.")
    _add(candidates.add_mutually_exclusive_group(), "catalog", "expression")
    _add(candidates, *o.EXPRESSION[1:], "terms", "pairs")
    _add(fit.add_argument_group("model"), *o.MODEL)
    _add(fit.add_argument_group("sampling"), *o.SAMPLING, *o.BATCH)
    _add_output(fit, "DIR", "the folder of results", "overwrite")

    catalog = command("catalog", "build a catalog of transcripts and patterns from expression")
    _add_inputs(catalog, *o.FILTERS)
    _add(catalog.add_argument_group("expression"), *o.EXPRESSION, required=["expression"])
    _add(catalog.add_argument_group("sampling"), "cores", "random_seed")
    _add_output(catalog, "FILE", "the catalog, for `rjmlp fit --catalog`", "overwrite")

    timecourse = command("timecourse", "find loci and their effect curves for a trait over time")
    _add_inputs(timecourse, *o.STUDY)
    _add(timecourse.add_argument_group("candidates"), "catalog", "terms", "pairs")
    _add(timecourse.add_argument_group("model"), *o.CURVES, *o.STRUCTURE)
    _add(timecourse.add_argument_group("sampling", o.CURVE_DEFAULTS), *o.SAMPLING)
    _add_output(timecourse, "DIR", "the folder of results", "overwrite")

    predict = command("predict", "predict the traits of new individuals from a fit")
    _add_inputs(predict, "covariates", "region")
    _add(predict.add_argument_group("intervals"), "interval", "noise")
    _add_output(predict, "FILE", "a table of id and a column per trait", "overwrite")

    report = command("report", "write a fit's report.html again, and print its summary")
    _add(report, "quiet")
    for reader in (predict, report):
        reader.add_argument("folder", metavar="DIR", help="the output folder of a fit")

    simulate = command("simulate", "write genotypes, expression and traits with a known truth")
    _add(simulate.add_argument_group("data"), *o.SIMULATED_SIZE, "random_seed")
    _add(simulate.add_argument_group("a study of traits"), *o.SIMULATED_STUDY)
    _add(simulate.add_argument_group("a time course"), "timecourse", *o.SIMULATED_CURVES)
    _add_output(simulate, "DIR", "the folder for the data; no file in it is ever replaced")
    return parser
