"""One locus: single-SNP association, linkage, inclusion, credible sets and genes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from pymc_rjmlp.io.files import examples
from pymc_rjmlp.plots import style
from pymc_rjmlp.plots.genome import has_position, position_label, position_unit
from pymc_rjmlp.plots.view import TraitView
from pymc_rjmlp.summaries.store import Fit

_R2_EDGES = (0.2, 0.5, 0.8)
_R2_NAMES = ("r² < 0.2", "0.2–0.5", "0.5–0.8", "≥ 0.8")
_R2_COLOURS = (style.GREY, *(colormaps["viridis"](shade) for shade in (0.75, 0.42, 0.05)))
_LEAST_SNPS = 40
_GENE_ROWS = 3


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
    `window` is the distance in base pairs to show on each side. A trait without a signal shows
    its best single SNP. The upper panels are `ax.child_axes`; a time course has no LOD panel.
    """
    return draw_locus(TraitView(Fit(idata, name), trait), ax, signal, window)


def draw_locus(
    view: TraitView, ax: Axes | None, signal: int | None = None, window: float | None = None
) -> Axes:
    if signal is not None and signal not in view.sets:
        known = f"Its signals are {examples(view.sets, 10)}." if view.sets else "It has none."
        raise ValueError(f"{view.trait!r} has no signal {signal!r}. {known}")
    if window is not None and not window > 0:
        raise ValueError(f"window is {window!r}, but must be a distance in base pairs above 0.")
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
    if lead["pos"] > 0:
        left, right = locus_bounds(view, signal, window)
        unit, unit_name = position_unit(right - left)
        marginal, snps = (
            table[(table["chrom"] == lead["chrom"]) & table["pos"].between(left, right)].assign(
                x=lambda rows: rows["pos"] / unit
            )
            for table in (marginal, view.snps)
        )
        margin = 0.03 * (right - left) * (window is None)
        left, right = left - margin, right + margin
        genes = _genes_between(view, lead["chrom"], left, right)
        x_label = position_label(lead["chrom"], unit_name)
    else:
        marginal = marginal[~has_position(marginal)].sort_values("lod", ascending=False)
        marginal = marginal.assign(x=np.arange(1, len(marginal) + 1))
        own = marginal["snp"].isin([lead["snp"], *view.sets.get(signal or 0, [])])
        marginal = marginal.head(marginal["x"][own].to_numpy().max(initial=_LEAST_SNPS))
        snps = view.snps.merge(marginal[["snp", "x"]], on="snp")
        left, right, unit, genes = 0, len(marginal) + 1, 1.0, pd.DataFrame()
        x_label = "SNPs by rank (positions unknown)"

    ax.set(xlim=(left / unit, right / unit), ylim=(0, 1), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=5, integer=not lead["pos"] > 0)
    ax.ticklabel_format(axis="x", style="plain", useOffset=False)
    style.label(ax, title, x_label)
    floor = _draw_genes(ax, genes, unit) if len(genes) else 0.0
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
    near = marginal[(marginal["chrom"] == lead["chrom"]) & has_position(marginal)]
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


def _genes_between(view: TraitView, chrom: str, left: float, right: float) -> pd.DataFrame:
    """The genes in view, with their transcripts' `pip`, the most probable first."""
    genes = view.fit.table("genes")
    genes = genes[(genes["chrom"] == chrom) & (genes["end"] >= left) & (genes["start"] <= right)]
    pips = dict(view.table("transcripts")[["transcript", "pip"]].to_numpy().tolist())
    genes = genes.assign(pip=[pips.get(gene, 0.0) for gene in genes["gene"]])
    return genes.sort_values("pip", ascending=False, kind="stable")


def _draw_genes(ax: Axes, genes: pd.DataFrame, unit: float) -> float:
    """Name the genes that fit, under a line of all if some do not. Returns the height used."""
    left, right = ax.get_xlim()
    points = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    letter, line = (right - left) * 0.7 * style.SMALL / points[0], 1.5 * style.SMALL / points[1]
    starts, ends = (np.clip(genes[end].to_numpy() / unit, left, right) for end in ("start", "end"))
    widths = np.maximum(ends - starts, letter / 5)
    taken: list[list[tuple[float, float]]] = [[] for _ in range(_GENE_ROWS)]
    named = []
    for gene, pip, start, width in zip(genes["gene"], genes["pip"], starts, widths, strict=True):
        text = style.short(gene, 18) + (f" ({pip:.2f})" if pip >= 0.1 else "")
        length = letter * (len(text) + 1)
        # The name goes to the right of the gene, or to its left at the edge.
        after = start + width + length <= right
        low, high = (start, start + width + length) if after else (start - length, start + width)
        for row, spans in enumerate(taken):
            if low >= left and all(high < a or low > b for a, b in spans):
                spans.append((low, high))
                named.append((row, text, pip, start, width, after))
                break
    n_rows = 1 + max((entry[0] for entry in named), default=0)
    for row, text, pip, start, width, after in named:
        y, colour = (n_rows - row - 0.3) * line, style.RED if pip >= 0.1 else style.DARK
        ax.plot([start, start + width], [y, y], color=colour, lw=3.5, solid_capstyle="butt")
        ax.text(
            start + width + letter / 3 if after else start - letter / 3, y, text, color=colour,
            ha="left" if after else "right", va="center_baseline", style="italic",
            weight="bold" if pip >= 0.1 else "normal", **style.plain(),
        )  # fmt: skip
    if len(named) < len(genes):
        n_rows += 1
        band = ((n_rows - 0.5) * line, 0.35 * line)
        ax.broken_barh(list(zip(starts, widths, strict=True)), band, color=style.GREY, lw=0)
    return min((n_rows + 0.4) * line, 0.5)
