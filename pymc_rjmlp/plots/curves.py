"""Figures of a time course: effect curves, heritability, and the data by genotype."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pymc_rjmlp.io.files import examples
from pymc_rjmlp.plots import style
from pymc_rjmlp.plots.view import TraitView
from pymc_rjmlp.summaries.curves import curves, genotype_curves, heritability
from pymc_rjmlp.summaries.store import Fit

_HEIGHT = 2.6
_MAX_CURVES = 12
_DASHES = ("-", "--", ":")


def plot_curves(
    idata: Any,
    snps: str | Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
    name: str | None = None,
) -> Axes:
    """Effect curves with 95% bands, given inclusion, for `snps` or else each signal's lead SNP."""
    table, view = curves(idata, name=name), TraitView(Fit(idata, name), None)
    leads = view.signals["lead_snp"].tolist()
    if snps is None:
        chosen = leads[:_MAX_CURVES]
    else:
        chosen = [_known(snp, table) for snp in ([snps] if isinstance(snps, str) else snps)]
    ax = style.prepare(ax, style.PAGE, _HEIGHT + 0.4)
    lines, labels = [], []
    for place, snp in enumerate(chosen):
        if (own := table[table["snp"] == snp]).empty:
            continue
        turn, colour = place // len(style.COLOURS), style.set_style(place)["color"]
        ax.fill_between(own["time"], own["lower"], own["upper"], color=colour, alpha=0.13, lw=0)
        lines += ax.plot(own["time"], own["effect"], _DASHES[turn % 3], color=colour, lw=1.3)
        labels.append(style.short(snp, 20))
    if lines:
        ax.axhline(0, color=style.GREY, lw=0.8, zorder=0)
        _legend(ax, lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        ax.set(xticks=[], yticks=[])
        style.remark(ax, "No signal was found")
    cut = f" (first {len(chosen)} signals)" * (snps is None and len(chosen) < len(leads))
    ax.margins(x=0)
    style.label(ax, style.short(view.trait) + cut, "Time", "Effect per copy of the allele")
    return ax


def plot_heritability(idata: Any, *, ax: Axes | None = None, name: str | None = None) -> Axes:
    """The share of the variance that the loci explain at each time, with its 95% band."""
    table = heritability(idata, name=name)
    ax, times = style.prepare(ax, style.COLUMN, _HEIGHT), table["time"]
    ax.fill_between(times, table["lower"], table["upper"], color=style.BLUE, alpha=0.18, lw=0)
    lines = ax.plot(times, table["explained"], color=style.BLUE, lw=1.3)
    if table["background"].notna().any():
        lines += ax.plot(times, table["background"], "--", color=style.RED, lw=1.3)
        _legend(ax, lines, ["loci", "background"], loc="best")
    ax.margins(x=0)
    ax.set_ylim(0, min(1.0, max(0.1, 1.1 * table[["upper", "background"]].max().max())))
    style.label(ax, style.short(table["trait"][0]), "Time", "Share of the variance explained")
    return ax


def plot_genotype_curves(
    idata: Any, snp: str | None = None, *, ax: Axes | None = None, name: str | None = None
) -> Axes:
    """The mean curve of each genotype at `snp`, or else at the first signal's lead SNP.

    Coloured bands are two standard errors, and the grey one two standard deviations of the data.
    """
    table, view = genotype_curves(idata, name=name), TraitView(Fit(idata, name), None)
    ax = style.prepare(ax, style.COLUMN, _HEIGHT)
    leads = [lead for lead in view.signals["lead_snp"] if (table["snp"] == lead).any()]
    if snp is None and not leads:
        ax.set(xticks=[], yticks=[])
        style.remark(ax, "No signal was found")
        style.label(ax, style.short(view.trait), "Time")
        return ax
    snp = leads[0] if snp is None else _known(snp, table)
    table = table[table["snp"] == snp]
    weights = table["n"] / table.groupby("time")["n"].transform("sum")
    mean = (weights * table["mean"]).groupby(table["time"]).sum()
    squares = table["sd"] ** 2 + (table["mean"] - table["time"].map(mean)) ** 2
    spread = 2 * np.sqrt((weights * squares).groupby(table["time"]).sum())
    ax.fill_between(mean.index, mean - spread, mean + spread, color=style.PALE, lw=0)
    lines, labels = [], []
    for genotype, own in table.groupby("genotype"):
        colour, error = style.COLOURS[(0, 2, 1)[genotype % 3]], 2 * own["sd"] / np.sqrt(own["n"])
        band = own["mean"] - error, own["mean"] + error
        ax.fill_between(own["time"], *band, color=colour, alpha=0.25, lw=0)
        lines += ax.plot(own["time"], own["mean"], color=colour, lw=1.2)
        labels.append(str(genotype))
    _legend(ax, lines, labels, loc="best", title="Genotype", title_fontsize=style.SMALL)
    ax.margins(x=0)
    style.label(ax, style.short(snp), "Time", style.short(view.trait))
    return ax


def _known(snp: str, table: pd.DataFrame) -> str:
    if not (table["snp"] == snp).any():
        raise ValueError(
            f"The fit keeps such curves only for its likely SNPs "
            f"({examples(table['snp'].unique(), 5) or 'none'}), and not for {snp!r}."
        )
    return snp


def _legend(ax: Axes, lines: list[Any], labels: list[str], **options: Any) -> None:
    legend = ax.legend(lines, labels, frameon=False, fontsize=style.SMALL, **options)
    for text in legend.get_texts():
        text.set(**style.plain())
