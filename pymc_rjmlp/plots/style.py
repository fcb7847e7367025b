"""What the figures share: colours, sizes, and users' names drawn as plain text."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under every common colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P")
BLUE, RED = COLOURS[:2]
GREY, DARK, PALE = "#B4B4B4", "#555555", "#F0F0F0"
FONT, SMALL = 8, 7
# Inches: one and two columns of a journal.
COLUMN, PAGE = 3.5, 7.0


def prepare(ax: Axes | None, width: float, height: float) -> Axes:
    """The axes to draw on: the caller's, or those of a new figure of this size."""
    if ax is None:
        import matplotlib.pyplot as plt  # the report draws without it, and so without a display

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=SMALL, length=2.5, pad=2)
    return ax


def short(name: Any, length: int = 28) -> str:
    """A name that fits, without the control characters that a vector file cannot hold."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    head = (length - 1) // 2
    return text if len(text) <= length else f"{text[:head]}…{text[head + 1 - length :]}"


def plain(size: float = SMALL) -> dict[str, Any]:
    """Options for text that may hold a user's `$` or `_`."""
    return {"parse_math": False, "usetex": False, "fontsize": size}


def letter_width(ax: Axes) -> float:
    """About how wide a small letter is, in the units of the horizontal axis."""
    left, right = ax.get_xlim()
    return (right - left) * 0.7 * SMALL / (ax.bbox.width * 72 / ax.figure.dpi)


def label(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    # A given height spares matplotlib a search for one, which measures every tick.
    ax.set_title(title, loc="left", y=1.0, pad=5, **plain(FONT + 1))
    ax.set_xlabel(x, labelpad=2, **plain(FONT))
    ax.set_ylabel(y, labelpad=3, **plain(FONT))


def name_ticks(axis: Any, places: Iterable[float], names: Iterable[str], **options: Any) -> None:
    axis.set_ticks(list(places), list(names), **plain(), **options)


def probability_axis(ax: Axes, top: float = 1.06) -> None:
    ax.set_ylim(-0.04, top)
    ax.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])
    ax.spines["left"].set_bounds(0, 1)


def legend(ax: Axes, n_columns: int, **options: Any) -> None:
    """A legend above the axes and opposite the title, where it hides no data."""
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0.1}
    spacing = {"handlelength": 1, "handletextpad": 0.3, "columnspacing": 0.8, "borderpad": 0.2}
    look: dict[str, Any] = {"fontsize": SMALL, **place, **spacing, **options}
    ax.legend(ncols=n_columns, frameon=False, **look)


def remark(ax: Axes, text: str) -> None:
    """Say why there is little to see."""
    ax.text(0.5, 0.55, text, transform=ax.transAxes, ha="center", color=DARK, **plain(FONT))


def mark_set_apart(ax: Axes, rows: Any) -> None:
    """Cross out SNPs whose `pip` rests on one individual."""
    if len(rows):
        ax.plot(rows["x"], rows["pip"], "x", color=DARK, ms=4.5, mew=0.9, label="one individual")


def set_style(place: int) -> dict[str, Any]:
    """The colour and shape of a trait's credible set, the same in every figure."""
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}
