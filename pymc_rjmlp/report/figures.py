"""The page's figures: few enough, and laid out by fixed margins, so that they are quick to draw."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from pymc_rjmlp.plots import style
from pymc_rjmlp.plots.curves import plot_curves, plot_genotype_curves, plot_heritability
from pymc_rjmlp.plots.effects import draw_effects, effects_height
from pymc_rjmlp.plots.genome import draw_inclusion
from pymc_rjmlp.plots.locus import draw_locus, locus_bounds
from pymc_rjmlp.plots.structure import draw_size, draw_trace
from pymc_rjmlp.plots.traits import LEAST_PIP, figure_size, plot_traits
from pymc_rjmlp.plots.view import TraitView
from pymc_rjmlp.summaries.store import Fit

MAX_TRAITS, MAX_LOCI, MAX_TRACES = 10, 6, 2
_RC = {
    "svg.fonttype": "none",  # the browser draws the text, in whichever script it is
    "svg.hashsalt": "rjmlp",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.linewidth": 0.6,
}
_PIXELS_PER_INCH = 156


class Picture(NamedTuple):
    source: str
    description: str
    width: int
    height: int


@contextmanager
def _page_style() -> Iterator[None]:
    """The page looks the same whatever style the user has set."""
    with matplotlib.style.context(["default", _RC]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def _picture(
    draw: Callable[..., Any],
    description: str,
    size: tuple[float, float],
    left: float = 0.5,
    bottom: float = 0.42,
    right: float = 0.15,
) -> Picture:
    """Sizes and margins are in inches."""
    (width, height), stream = size, BytesIO()
    with _page_style():
        figure = Figure(figsize=size)
        box = left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + 0.3) / height
        draw(ax=figure.add_axes(box))
        figure.savefig(stream, format="svg", dpi=150, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{b64encode(stream.getvalue()).decode()}"
    return Picture(source, description, *(round(side * _PIXELS_PER_INCH) for side in size))


def overview(fit: Fit) -> list[Picture]:
    """Traits against transcripts, for three traits or more."""
    table = fit.table("transcripts")
    table = table[table["pip"] >= LEAST_PIP]
    if len(fit.traits) < 3 or table.empty:
        return []
    size = figure_size(min(len(fit.traits), 25), min(table["transcript"].nunique(), 25))
    return [
        _picture(
            partial(plot_traits, fit.idata, name=fit.name),
            "Inclusion probabilities of transcripts, by trait",
            (size[0] + 0.4, size[1]),
            left=1.3,
            bottom=0.2 + 0.065 * min(table["transcript"].str.len().max(), 18),
            right=0.7,
        )
    ]


def findings(
    fit: Fit, traits: Sequence[str], tables: Mapping[str, pd.DataFrame]
) -> dict[str, list[Picture]]:
    """Figures by trait. They take turns at the loci, so each one's first comes first."""
    views = [TraitView(fit, trait, tables) for trait in traits]
    turns = [(turn, v, s) for v, view in enumerate(views) for turn, s in enumerate(_loci(view))]
    loci = sorted(turns)[: max(MAX_LOCI, len(views))]
    pictures = {}
    for v, view in enumerate(views):
        description = f"{view.trait}: inclusion probabilities along the genome"
        own = [_picture(partial(draw_inclusion, view), description, (style.PAGE, 1.9))]
        if "curves" in fit.about["tables"] and len(view.signals):
            own += _time_course(fit)
        for signal in (signal for _, owner, signal in loci if owner == v):
            draw = partial(draw_locus, view, signal=signal)
            own.append(_picture(draw, f"{view.trait}: the locus of signal {signal}", (3.5, 3.4)))
        if view.signals["effect"].notna().any():
            size = style.COLUMN, effects_height(view)
            description = f"{view.trait}: effects, with 95% intervals"
            own.append(_picture(partial(draw_effects, view), description, size, left=1.45))
        pictures[view.trait] = own
    return pictures


def _time_course(fit: Fit) -> list[Picture]:
    figures: tuple[tuple[Callable[..., Any], str, float, float], ...] = (
        (plot_curves, "Effect curves, with 95% bands", style.PAGE, 1.5),
        (plot_heritability, "The share of the variance explained over time", style.COLUMN, 0.15),
        (plot_genotype_curves, "Mean curves by genotype at the first signal", style.COLUMN, 0.15),
    )
    return [
        _picture(
            partial(plot, fit.idata, name=fit.name),
            description,
            (width, 2.8),
            left=0.6,
            right=right,
        )
        for plot, description, width, right in figures
    ]


def _loci(view: TraitView) -> list[int]:
    """A signal for each locus, leaving out those that an earlier one's figure shows."""
    shown: dict[int, tuple[str, float, float]] = {}
    for signal in view.signals.itertuples() if view.has_marginal else ():
        if len(shown) < MAX_LOCI and not any(
            chrom == signal.chrom and left <= signal.pos <= right
            for chrom, left, right in shown.values()
        ):
            shown[signal.set] = signal.chrom, *locus_bounds(view, signal.set)
    return list(shown)


def traces(fit: Fit, traits: Sequence[str]) -> list[Picture]:
    pictures = []
    for view in (TraitView(fit, trait) for trait in traits[:MAX_TRACES]):
        description = f"{view.trait}: the active patterns, draw by draw"
        pictures.append(_picture(partial(draw_trace, view), description, (4.8, 2.6), left=1.85))
        description = f"{view.trait}: the number of active patterns, prior and posterior"
        pictures.append(_picture(partial(draw_size, view), description, (2.2, 2.6), right=0.05))
    return pictures
