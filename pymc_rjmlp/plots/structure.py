"""How many patterns are active, and which, over the draws."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pymc_rjmlp.plots import style
from pymc_rjmlp.plots.view import TraitView
from pymc_rjmlp.summaries.store import Fit

_LEAST_SHOWN = 0.005


def plot_size(
    idata: Any, trait: str | None = None, *, ax: Axes | None = None, name: str | None = None
) -> Axes:
    """The number of active patterns, prior beside posterior, for `trait` or else the first."""
    return draw_size(TraitView(Fit(idata, name), trait), ax)


def draw_size(view: TraitView, ax: Axes | None) -> Axes:
    ax = style.prepare(ax, style.COLUMN, 1.9)
    sizes = view.table("sizes")
    largest = sizes["size"][sizes[["prior", "posterior"]].max(axis=1) >= _LEAST_SHOWN].max()
    sizes = sizes[~(sizes["size"] > largest + 1)]
    edges = (sizes["size"].to_numpy()[:, None] + [0, 0.4]).ravel()
    for column, shift, colour in (("prior", -0.4, style.GREY), ("posterior", 0, style.BLUE)):
        # One outline with gaps draws far sooner than a patch per bar.
        heights = (sizes[column].to_numpy()[:, None] * [1, 0]).ravel()[:-1]
        ax.stairs(heights, edges + shift, fill=True, color=colour, lw=0, label=column)
    ax.locator_params(axis="x", integer=True, nbins=9, min_n_ticks=1)
    ax.locator_params(axis="y", nbins=4)
    ax.set_xlim(-0.6, sizes["size"].max() + 0.6)
    style.legend(ax, 2)
    style.label(ax, style.short(view.trait, 20), "Active patterns", "Probability")
    return ax


def plot_trace(
    idata: Any,
    trait: str | None = None,
    *,
    top: int = 12,
    ax: Axes | None = None,
    name: str | None = None,
) -> Axes:
    """When each of the `top` most frequent patterns is active, chain after chain.

    A row that is dark in some chains and blank in others shows chains stuck in different modes.
    The line above is the number of active patterns; its panel is `ax.child_axes[0]`.
    """
    if top < 1:
        raise ValueError(f"top is {top!r}, but must be 1 or more.")
    return draw_trace(TraitView(Fit(idata, name), trait), ax, top)


def _pattern_name(transcript: str, snps: str, terms: str) -> str:
    start = f"{style.short(transcript, 11)}: " if transcript else ""
    end = "" if terms == "additive" else f" ({terms[:3]}.)"
    return start + style.short(snps, 28 - len(start) - len(end)) + end


def draw_trace(view: TraitView, ax: Axes | None, top: int = 12) -> Axes:
    ax = style.prepare(ax, style.PAGE, 1.3 + 0.13 * top)
    patterns = view.draws("patterns")
    n_chains, n_draws = patterns.shape[:2]
    patterns = patterns.reshape(n_chains * n_draws, -1)
    numbers, counts = np.unique(patterns[patterns >= 0], return_counts=True)
    shown = numbers[np.argsort(-counts, kind="stable")[:top]]
    labels = view.table("patterns").set_index("pattern").loc[shown]
    names = [_pattern_name(row.transcript, row.snps, row.terms) for row in labels.itertuples()]
    n_rows, share = max(len(shown), 3), 0.72
    if len(shown):
        active = (patterns == shown[:, None, None]).any(axis=-1)
        # Several lines to a row, so that rows stay apart while the draws are averaged.
        image = np.repeat(active, 8, axis=0) & np.tile(np.arange(8) % 7 > 0, len(shown))[:, None]
        extent = (0, n_chains, len(shown) - 0.5, -0.5)
        ax.imshow(image, "Blues", vmin=0, vmax=1.15, aspect="auto", extent=extent)
    else:
        style.remark(ax, "No pattern was ever active")
    ax.set(xlim=(0, n_chains), ylim=(n_rows - 0.5, n_rows - 0.5 - n_rows / share))
    ax.spines["left"].set_visible(False)
    ax.tick_params(length=0)
    style.name_ticks(ax.yaxis, range(len(names)), names)
    chains = np.arange(n_chains)
    style.name_ticks(ax.xaxis, chains + 0.5, [f"chain {chain + 1}" for chain in chains])
    ax.vlines(chains[1:], *ax.get_ylim(), color=style.RED, lw=0.8)
    style.label(ax, style.short(view.trait, 50), f"Draws ({n_draws:,} a chain)")

    sizes = (patterns >= 0).sum(axis=-1)
    panel = ax.inset_axes((0, share + 0.04, 1, 0.96 - share), sharex=ax, facecolor="none")
    style.prepare(panel, 0, 0).xaxis.set_visible(False)
    panel.spines["bottom"].set_visible(False)
    panel.plot((np.arange(len(sizes)) + 0.5) / n_draws, sizes, color=style.DARK, lw=0.4)
    panel.set(
        ylim=(sizes.min() - 0.5, sizes.max() + 0.5), yticks=sorted({sizes.min(), sizes.max()})
    )
    style.label(panel, y="Size")
    return ax
