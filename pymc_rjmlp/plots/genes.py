"""The genes under a locus."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pymc_rjmlp.plots import style
from pymc_rjmlp.plots.view import TraitView
from pymc_rjmlp.summaries.sets import two_decimals

_GENE_ROWS = 3
_PROBABLE = 0.1


def genes_near(
    view: TraitView, signal: int | None, chrom: str, left: float, right: float
) -> pd.DataFrame:
    """The genes in view and the signal's probable ones beyond it, by falling `pip`."""
    genes = view.fit.table("genes")
    genes = genes[genes["chrom"] == chrom]
    pips = dict(view.table("transcripts")[["transcript", "pip"]].to_numpy().tolist())
    genes = genes.assign(pip=[pips.get(gene, 0.0) for gene in genes["gene"]])
    inside = (genes["end"] >= left) & (genes["start"] <= right)
    probable = genes["gene"].isin(view.transcripts(signal)) & (genes["pip"] >= _PROBABLE)
    return genes[inside | probable].sort_values("pip", ascending=False, kind="stable")


def draw_genes(ax: Axes, genes: pd.DataFrame, unit: float) -> float:
    """Name the genes that fit, under a line of all if some do not. Returns the height used."""
    left, right = ax.get_xlim()
    letter, line = style.letter_width(ax), 1.5 * style.SMALL / (ax.bbox.height * 72 / ax.figure.dpi)
    starts, ends = (np.clip(genes[end].to_numpy() / unit, left, right) for end in ("start", "end"))
    taken: list[list[tuple[float, float]]] = [[] for _ in range(_GENE_ROWS)]
    named = []
    for gene, pip, start, end in zip(genes["gene"], genes["pip"], starts, ends, strict=True):
        chance = f" ({two_decimals(pip)})" if pip >= _PROBABLE else ""
        # A long id in the middle of a narrow figure is cut, since it fits on neither side.
        room = int(max(right - end, start - left) / letter - 1.5) - len(chance)
        text = style.short(gene, min(max(room, 5), 18)) + chance
        text = f"← {text}" if end == left else f"{text} →" if start == right else text
        width = max(end - start, letter / 5) if left < end and start < right else 0.0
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
        y, colour = (n_rows - row - 0.3) * line, style.RED if pip >= _PROBABLE else style.DARK
        ax.plot([start, start + width], [y, y], color=colour, lw=3.5, solid_capstyle="butt")
        ax.text(
            start + width + letter / 3 if after else start - letter / 3, y, text, color=colour,
            ha="left" if after else "right", va="center_baseline", style="italic",
            weight="bold" if pip >= _PROBABLE else "normal", **style.plain(),
        )  # fmt: skip
    if len(named) < len(genes):
        n_rows += 1
        band = ((n_rows - 0.5) * line, 0.35 * line)
        bars = list(zip(starts, np.maximum(ends - starts, letter / 5), strict=True))
        ax.broken_barh(bars, band, color=style.GREY, lw=0)
    return min((n_rows + 0.4) * line, 0.5)
