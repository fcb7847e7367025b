"""The effects of a trait's signals, with their intervals."""

from typing import Any

from matplotlib.axes import Axes

from pymc_rjmlp.plots import style
from pymc_rjmlp.plots.view import TraitView
from pymc_rjmlp.summaries.store import Fit

_MAX_SIGNALS = 25


def plot_effects(
    idata: Any, trait: str | None = None, *, ax: Axes | None = None, name: str | None = None
) -> Axes:
    """Each signal's effect and its 95% interval, given inclusion, for `trait` or else the first."""
    return draw_effects(TraitView(Fit(idata, name), trait), ax)


def draw_effects(view: TraitView, ax: Axes | None) -> Axes:
    signals = view.signals.head(_MAX_SIGNALS)
    ax = style.prepare(ax, style.COLUMN, effects_height(view))
    alleles, names = dict(view.snps[["snp", "effect_allele"]].to_numpy().tolist()), []
    for place, row in enumerate(signals.itertuples()):
        look = style.set_style(place)
        ax.plot([row.effect_lower, row.effect_upper], [place] * 2, color=look["color"], lw=1.4)
        ax.plot(row.effect, place, ms=4.5, mew=0, **look)
        allele = style.short(alleles.get(row.lead_snp, ""), 5)
        names.append(f"{row.set}: {style.short(row.lead_snp, 16)}" + f" ({allele})" * bool(allele))
    style.name_ticks(ax.yaxis, range(len(names)), names)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    if signals["effect"].notna().any():
        ax.axvline(0, color=style.GREY, lw=0.8, zorder=0)
        ax.locator_params(axis="x", nbins=4)
    else:
        ax.set_xticks([])
        style.remark(ax, "No single effect to show" if names else "No signal was found")
    cut = f" (first {len(signals)} signals)" * (len(signals) < len(view.signals))
    style.label(ax, style.short(view.trait) + cut, "Effect per copy of the allele")
    return ax


def effects_height(view: TraitView) -> float:
    return max(1.9, 0.8 + 0.16 * min(len(view.signals), _MAX_SIGNALS))
