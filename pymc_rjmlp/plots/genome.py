"""Inclusion probabilities along the genome."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pymc_rjmlp.plots import style
from pymc_rjmlp.plots.view import TraitView
from pymc_rjmlp.summaries.store import Fit

BY_RANK = "SNPs by rank (positions unknown)"
_MAX_NAMED = 15
_MAX_CHROMOSOMES = 60


def plot_inclusion(
    idata: Any, trait: str | None = None, *, ax: Axes | None = None, name: str | None = None
) -> Axes:
    """Each SNP's inclusion probability along the genome, for `trait` or else the first.

    Each credible set has a colour and a shape. The bar behind it rises to the probability that
    the signal exists, which linked SNPs share out; "?" marks one too doubtful to have a set. SNPs
    without a position stand apart, by rank.
    """
    return draw_inclusion(TraitView(Fit(idata, name), trait), ax)


def draw_inclusion(view: TraitView, ax: Axes | None) -> Axes:
    ax = style.prepare(ax, style.PAGE, 2.2)
    snps = view.snps.assign(x=_lay_out(view, ax))
    found = snps["snp"].isin([snp for members in view.sets.values() for snp in members])
    ax.plot(snps["x"][~found], snps["pip"][~found], "o", color=style.GREY, ms=2.2, mew=0)
    leads = []
    for place, signal in enumerate(view.signals.itertuples()):
        members, look = snps[snps["snp"].isin(view.sets[signal.set])], style.set_style(place)
        lead = snps["x"][snps["snp"] == signal.lead_snp].mean()
        ax.plot([lead] * 2, [0, signal.probability], color=look["color"], lw=3.5, alpha=0.25,
                solid_capstyle="butt")  # fmt: skip
        ax.plot(members["x"], members["pip"], ls="", ms=4, mew=0, **look)
        leads.append((lead, f"{signal.set}{'?' * members.empty}", look["color"]))
    _name_signals(ax, leads[:_MAX_NAMED])
    style.mark_set_apart(ax, apart := snps[snps["snp"].isin(view.set_apart)])
    if len(apart):
        style.legend(ax, 1)
    if view.signals.empty:
        style.remark(ax, "No signal was found")
    style.probability_axis(ax, 1.2)
    style.label(ax, style.short(view.trait, 50), ax.get_xlabel(), "Inclusion probability")
    return ax


def _name_signals(ax: Axes, leads: list[tuple[float, str, str]]) -> None:
    """Numbers above the signals, moved aside where they would touch."""
    letter, free = style.letter_width(ax), ax.get_xlim()[0]
    for x, text, colour in sorted(leads):
        x = max(x, free + letter * len(text) / 2)
        ax.text(x, 1.07, text, ha="center", color=colour, weight="bold", **style.plain())
        free = x + letter * (len(text) + 1) / 2


def _lay_out(view: TraitView, ax: Axes) -> np.ndarray:
    """Draw the horizontal axis, and return each SNP's place on it."""
    snps, chromosomes = view.snps, view.chromosomes
    if len(chromosomes) > _MAX_CHROMOSOMES:  # an assembly in scaffolds
        chromosomes = chromosomes[chromosomes.index.isin(snps["chrom"][:_MAX_CHROMOSOMES])]
    placed = (snps["pos"].notna() & snps["chrom"].isin(chromosomes.index)).to_numpy()
    x = np.cumsum(~placed).astype(float)
    if chromosomes.empty:
        ax.set_xlim(0.5 - 0.02 * len(x), max(len(x), 1) * 1.02 + 0.5)
        ax.locator_params(axis="x", integer=True)
        ax.set_xlabel(BY_RANK)
        return x
    lengths = np.maximum((chromosomes["end"] - chromosomes["start"]).to_numpy(float), 1)
    if len(chromosomes) == 1 and placed.all():
        unit, unit_name = view.unit(lengths[0])
        start = chromosomes["start"].iloc[0]
        ax.set_xlim((start - 0.02 * lengths[0]) / unit, (start + 1.02 * lengths[0]) / unit)
        ax.ticklabel_format(axis="x", style="plain", useOffset=False)
        ax.set_xlabel(position_label(chromosomes.index[0], unit_name))
        return snps["pos"].to_numpy() / unit

    names = [style.short(str(chrom).removeprefix("chr"), 12) for chrom in chromosomes.index]
    if not placed.all():
        names, lengths = [*names, "other"], np.append(lengths, lengths.sum() / 8)
    gap = lengths.sum() * 0.006
    starts = np.cumsum(lengths + gap) - lengths - gap / 2
    total = starts[-1] + lengths[-1] + gap / 2
    x = starts[-1] + lengths[-1] * x / ((~placed).sum() + 1)
    which = chromosomes.index.get_indexer(snps["chrom"][placed])
    x[placed] = (
        starts[which] + snps["pos"].to_numpy()[placed] - chromosomes["start"].to_numpy()[which]
    )
    bands = list(zip(starts - gap / 2, lengths + gap, strict=True))[1::2]
    ax.broken_barh(bands, (-0.04, 1.08), color=style.PALE, lw=0, zorder=0)
    ax.set_xlim(0, total)
    # Name each chromosome whose name clears the one before.
    letter = style.letter_width(ax)
    ticks, free = {}, -np.inf
    for middle, text in zip(starts + lengths / 2, names, strict=True):
        if middle - letter * len(text) / 2 >= free:
            ticks[middle], free = text, middle + letter * (len(text) + 0.8) / 2
    style.name_ticks(ax.xaxis, ticks, ticks.values())
    ax.tick_params(axis="x", length=0, pad=3)
    ax.set_xlabel("Chromosome")
    return x


def position_label(chrom: str, unit_name: str) -> str:
    where = f"Chromosome {style.short(str(chrom).removeprefix('chr'))}" if chrom else "Position"
    return f"{where} ({unit_name})"
