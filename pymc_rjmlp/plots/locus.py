"""One locus: single-SNP association, linkage, inclusion, credible sets and genes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from pymc_rjmlp.io.files import examples
from pymc_rjmlp.plots import style
from pymc_rjmlp.plots.genes import draw_genes, genes_near
from pymc_rjmlp.plots.genome import BY_RANK, position_label
from pymc_rjmlp.plots.view import TraitView
from pymc_rjmlp.summaries.store import Fit

_R2_EDGES = (0.2, 0.5, 0.8)
_R2_NAMES = ("r² < 0.2", "0.2–0.5", "0.5–0.8", "≥ 0.8")
_R2_COLOURS = (style.GREY, *(colormaps["viridis"](shade) for shade in (0.75, 0.42, 0.05)))
_LEAST_SNPS = 40


def plot_locus(
    idata: Any,
    trait: str | None = None,
    signal: int | None = None,
    *,
    window: float | None = None,
    ax: Axes | None = None,
    name: str | None = None,
) -> Axes:
    """The region of one signal, named by its `set`; by default the first trait's first.

    From the top: each SNP's own LOD score, shaded by its highest r² with a lead SNP (diamonds);
    inclusion probabilities, with the credible sets; and genes, the probable transcripts in bold.
    `window` is the distance to show on each side, in base pairs or, on a genetic map, in cM. A
    trait without a signal shows its best single SNP. The upper panels are `ax.child_axes`; a time
    course has no LOD panel.
    """
    return draw_locus(TraitView(Fit(idata, name), trait), ax, signal, window)


def draw_locus(
    view: TraitView, ax: Axes | None, signal: int | None = None, window: float | None = None
) -> Axes:
    if signal is not None and signal not in view.sets:
        known = f"Its signals are {examples(view.sets, 10)}." if view.sets else "It has none."
        raise ValueError(f"{view.trait!r} has no signal {signal!r}. {known}")
    if window is not None and not window > 0:
        raise ValueError(f"window is {window!r}, but must be a distance above 0.")
    signal = next(iter(view.sets), None) if signal is None else signal
    ax = style.prepare(ax, style.COLUMN, 3.4)
    title = style.short(view.trait, 24) + (
        ": no signal" if signal is None else f": signal {signal}"
    )
    if signal is not None and not view.sets[signal]:
        title += " (suggestive)"
    marginal = view.marginal
    if marginal.empty:
        ax.set(xticks=[], yticks=[])
        style.remark(ax, "No SNP to show")
        style.label(ax, title)
        return ax
    lead = _lead(view, signal)
    if is_placed := pd.notna(lead["pos"]):
        left, right = locus_bounds(view, signal, window)
        unit, unit_name = view.unit(right - left)
        marginal, snps = (
            table[(table["chrom"] == lead["chrom"]) & table["pos"].between(left, right)].assign(
                x=lambda rows: rows["pos"] / unit
            )
            for table in (marginal, view.snps)
        )
        margin = 0.03 * (right - left) * (window is None)
        left, right = left - margin, right + margin
        genes = () if view.in_cm else genes_near(view, signal, lead["chrom"], left, right)
        x_label = position_label(lead["chrom"], unit_name)
    else:
        marginal = marginal[marginal["pos"].isna()].sort_values("lod", ascending=False)
        marginal = marginal.assign(x=np.arange(1, len(marginal) + 1))
        own = marginal["snp"].isin([lead["snp"], *view.sets.get(signal or 0, [])])
        marginal = marginal.head(marginal["x"][own].to_numpy().max(initial=_LEAST_SNPS))
        snps = view.snps.merge(marginal[["snp", "x"]], on="snp")
        left, right, unit, genes = 0, len(marginal) + 1, 1.0, ()
        x_label = BY_RANK

    ax.set(xlim=(left / unit, right / unit), ylim=(0, 1), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=5, integer=not is_placed)
    ax.ticklabel_format(axis="x", style="plain", useOffset=False)
    style.label(ax, title, x_label)
    floor = draw_genes(ax, genes, unit) if len(genes) else 0.0
    if not view.has_marginal:
        _draw_sets(_panel(ax, floor, 0.92 - floor, "Inclusion"), snps, view)
        return ax
    height = (1 - floor - 0.14) / 2
    upper = _panel(ax, 0.94 - height * 1.1, height * 1.1, "LOD")
    _draw_association(upper, marginal, lead["snp"], view.signals["lead_snp"].tolist())
    _draw_sets(_panel(ax, floor, height * 0.9, "Inclusion"), snps, view)
    return ax


def _lead(view: TraitView, signal: int | None) -> pd.Series:
    if signal is None:
        return view.marginal.iloc[view.marginal["lod"].argmax()]
    return view.signals.rename(columns={"lead_snp": "snp"}).set_index("set").loc[signal]


def locus_bounds(
    view: TraitView, signal: int | None, window: float | None = None
) -> tuple[float, float]:
    """Wide enough for the set and for its neighbours, whatever the density of the markers."""
    lead, marginal = _lead(view, signal), view.marginal
    if window is not None:
        return max(lead["pos"] - window, 0), lead["pos"] + window
    near = marginal[(marginal["chrom"] == lead["chrom"]) & marginal["pos"].notna()]
    distance = np.abs(near["pos"].to_numpy() - lead["pos"])
    linked = (near["set"] == signal) & (near["r2"] >= _R2_EDGES[1])
    core = (linked | near["snp"].isin(view.sets.get(signal or 0, []))).to_numpy()
    reach = max(1.5 * distance[core].max(initial=0), np.sort(distance)[:_LEAST_SNPS].max(initial=0))
    shown = [lead["pos"], *near["pos"][distance <= reach]]
    return min(shown) - 1, max(shown) + 1


def _panel(ax: Axes, bottom: float, height: float, y_label: str) -> Axes:
    panel = style.prepare(ax.inset_axes((0, bottom, 1, height), sharex=ax, facecolor="none"), 0, 0)
    panel.xaxis.set_visible(False)
    panel.spines["bottom"].set(color=style.GREY, linewidth=0.5, visible=bottom > 0)
    style.label(panel, y=y_label)
    return panel


def _draw_association(ax: Axes, marginal: pd.DataFrame, lead: str, others: list[str]) -> None:
    band = np.digitize(marginal["r2"].fillna(0), _R2_EDGES)
    for k, (colour, text) in enumerate(zip(_R2_COLOURS, _R2_NAMES, strict=True)):
        rows = marginal[band == k]
        ax.plot(rows["x"], rows["lod"], "o", color=colour, ms=2.6 + 0.4 * k, label=text, mew=0)
    if marginal["r2"].notna().any():
        style.legend(ax, 4)
    leads = marginal[marginal["snp"].isin([lead, *others])]
    ax.plot(leads["x"], leads["lod"], "D", ms=5.5, mfc="none", mec="black", mew=0.7)
    for row in leads[leads["snp"] == lead].itertuples():
        left, right = ax.get_xlim()
        side = ("left", "center", "right")[np.digitize((row.x - left) / (right - left), (0.2, 0.8))]
        ax.annotate(
            style.short(lead), (row.x, row.lod), (0, 6), textcoords="offset points", ha=side,
            bbox={"fc": "white", "lw": 0, "alpha": 0.7, "pad": 0.5}, **style.plain(),
        )  # fmt: skip
    scores = marginal["lod"].to_numpy()
    top = scores[np.isfinite(scores)].max(initial=3.0)
    ax.set_ylim(-0.04 * top, 1.3 * top)
    ax.locator_params(axis="y", nbins=4, integer=True)


def _draw_sets(ax: Axes, snps: pd.DataFrame, view: TraitView) -> None:
    ax.plot(snps["x"], snps["pip"], "o", color=style.GREY, ms=2.2, mew=0)
    n_shown = 0
    for place, (number, members) in enumerate(view.sets.items()):
        rows = snps[snps["snp"].isin(members)]
        if len(rows):
            n_shown += 1
            text = f"set {number} ({len(members)} SNP{'s' * (len(members) > 1)})"
            look, text = style.set_style(place), text * (n_shown <= 3)
            ax.plot(rows["x"], rows["pip"], ls="", ms=4, mew=0, label=text, **look)
    style.mark_set_apart(ax, apart := snps[snps["snp"].isin(view.set_apart)])
    if n_shown or len(apart):
        style.legend(ax, 3, fontsize=style.SMALL - 0.5)
    style.probability_axis(ax)
