"""Traits against transcripts."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from pymc_rjmlp.io.files import examples
from pymc_rjmlp.plots import style
from pymc_rjmlp.summaries.store import Fit

LEAST_PIP = 0.05


def plot_traits(
    idata: Any,
    traits: Sequence[str] | None = None,
    *,
    top: int = 25,
    ax: Axes | None = None,
    name: str | None = None,
) -> Axes:
    """Inclusion probabilities of transcripts (columns) for traits (rows).

    Shows the `top` transcripts with the most probability over all traits, among those that reach
    0.05 for some trait. The rows are `traits`, or else the `top` with the most in those columns.
    """
    fit = Fit(idata, name)
    rows = fit.traits if traits is None else [traits] if isinstance(traits, str) else list(traits)
    if unknown := sorted(set(rows) - set(fit.traits)):
        raise ValueError(
            f"The fit has no trait {examples(unknown)}. It has {examples(fit.traits)}."
        )
    if top < 1:
        raise ValueError(f"top is {top!r}, but must be 1 or more.")
    table = fit.table("transcripts")
    table = table[table["trait"].isin(rows)]
    totals = table[table["pip"] >= LEAST_PIP].groupby("transcript", sort=False)["pip"].sum()
    table = table[table["transcript"].isin(totals.nlargest(top).index)]
    pips = table.pivot(index="trait", columns="transcript", values="pip").reindex(rows).fillna(0.0)
    if traits is None:
        pips = pips[pips.index.isin(pips.sum(axis=1).nlargest(top).index)]
    ax = style.prepare(ax, *figure_size(*pips.shape))
    if pips.empty:
        ax.set_axis_off()
        style.remark(ax, f"No transcript reaches a probability of {LEAST_PIP}")
        return ax
    # Each transcript stands beside the others of its best trait, which gathers them in blocks.
    best = pips.to_numpy().argmax(axis=0) - pips.to_numpy().max(axis=0) / 2
    pips = pips.iloc[:, best.argsort(kind="stable")]
    # Linked transcripts share a signal out, and the root keeps their shares visible.
    mesh = ax.pcolormesh(
        pips.to_numpy(), cmap="Blues", norm=PowerNorm(0.5, 0, 1), ec="white", lw=0.5
    )
    ax.set_ylim(len(pips), 0)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    for axis, names, options in (
        (ax.yaxis, pips.index, {}),
        (ax.xaxis, pips.columns, {"rotation": 90, "style": "italic"}),
    ):
        places = [k + 0.5 for k in range(len(names))]
        style.name_ticks(axis, places, [style.short(text, 18) for text in names], **options)
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.025, 1)), ticks=[0, 0.1, 0.5, 1])
    bar.ax.tick_params(labelsize=style.SMALL, length=2)
    bar.set_label("Inclusion", size=style.FONT)
    cut = len(pips) < len(rows) or pips.shape[1] < len(totals)
    title = f"{len(pips)} of {len(rows):,} traits, {pips.shape[1]} of {len(totals):,} transcripts"
    style.label(ax, title if cut else "")
    return ax


def figure_size(n_rows: int, n_columns: int) -> tuple[float, float]:
    return max(style.COLUMN, 1.9 + 0.19 * n_columns), max(1.9, 1.3 + 0.17 * n_rows)
