from io import BytesIO

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text

import pymc_rjmlp as rj
from pymc_rjmlp.plots.style import short
from pymc_rjmlp.summaries.store import Fit
from tests.reference.hostile import FORMULA, MARKUP, NULL, SCRIPT, SNP, hostile_fit, with_tables

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing from")
OF_ONE_TRAIT = ["plot_inclusion", "plot_locus", "plot_size", "plot_effects", "plot_trace"]


def axes():
    return Figure(figsize=(3.5, 3.5)).subplots()


def texts(ax):
    """Everything written on the figure. Rendering it is what trips over mathtext."""
    ax.figure.savefig(BytesIO(), format="svg")
    return " | ".join(text.get_text() for text in ax.figure.findobj(Text))


def points(ax):
    return np.concatenate(
        [line.get_xydata() for line in ax.lines if line.get_linestyle() == "None"]
    )


@pytest.mark.parametrize("trait", [FORMULA, NULL])
@pytest.mark.parametrize("plot", OF_ONE_TRAIT)
def test_plots_draw_on_the_given_axes_and_keep_names_as_they_are(plot, trait):
    ax = axes()
    assert getattr(rj, plot)(hostile_fit(), trait, ax=ax) is ax
    assert trait in texts(ax)


def test_a_plot_makes_its_own_figure():
    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    ax = rj.plot_locus(hostile_fit())
    assert SNP in texts(ax) and ax.figure.get_figwidth() == 3.5
    plt.close(ax.figure)


def test_inclusion_shows_every_snp_and_each_signal_on_its_chromosome():
    ax = rj.plot_inclusion(hostile_fit(), MARKUP, ax=axes())
    x, pips = points(ax).T
    table = rj.inclusion(hostile_fit(), "snp")
    np.testing.assert_allclose(np.sort(pips), np.sort(table["pip"][table["trait"] == MARKUP]))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2", "other"]
    nearest = np.abs(np.sort(x[pips > 0.9])[:, None] - ax.get_xticks()).argmin(axis=1)
    assert nearest.tolist() == [0, 1]
    assert "No signal" in texts(rj.plot_inclusion(hostile_fit(), NULL, ax=axes()))


def test_a_locus_shows_its_lead_and_its_genes():
    genes = pd.DataFrame({"gene": ["$a_$", "far"], "chrom": "1", "start": [650_000, 1_900_000]})
    idata = with_tables(genes=genes.assign(end=genes["start"] + 10_000))
    ax = rj.plot_locus(idata, FORMULA, 1, window=300_000, ax=axes())
    assert ax.get_xlim() == pytest.approx((0.3, 0.9))
    for panel in ax.child_axes:
        x, y = points(panel).T
        assert x[y.argmax()] == pytest.approx(0.6)
    assert "$a_$" in texts(ax) and "far" not in texts(ax)


@pytest.mark.parametrize(
    ("start", "label"), [(100, '← "><scrip'), (600_000, "(1.00)"), (1_900_000, "(1.00) →")]
)
def test_a_locus_names_its_transcript_wherever_it_lies(start, label):
    genes = pd.DataFrame({"gene": [SCRIPT], "chrom": "1", "start": start, "end": start + 10})
    assert label in texts(rj.plot_locus(with_tables(genes=genes), window=300_000, ax=axes()))


def test_a_genetic_map_is_drawn_in_centimorgans():
    fit = Fit(hostile_fit())
    tables = {
        name: fit.table(name).assign(cm=lambda table: table["pos"] / 2e4, pos=0)
        for name in ("snps", "marginal", "signals")
    }
    extent = fit.table("chromosomes").assign(start=0, end=0, cm_start=0.0, cm_end=100.0)
    idata = with_tables(**tables, chromosomes=extent)
    ax = rj.plot_locus(idata, FORMULA, window=10, ax=axes())
    assert (ax.get_xlim(), ax.get_xlabel()) == ((20, 40), "Chromosome 1 (cM)")
    ax = rj.plot_inclusion(idata, FORMULA, ax=axes())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2"]


@pytest.mark.parametrize("plot", ["plot_inclusion", "plot_locus"])
def test_unknown_positions_are_said_to_be_unknown(plot):
    fit = Fit(hostile_fit())
    tables = {n: fit.table(n).assign(chrom="", pos=0) for n in ("snps", "marginal", "signals")}
    idata = with_tables(**tables, chromosomes=fit.table("chromosomes").head(0))
    ax = getattr(rj, plot)(idata, FORMULA, ax=axes())
    assert "positions unknown" in texts(ax)
    assert points([ax, *ax.child_axes][-1])[:, 1].max() > 0.95


def test_effects_are_those_of_the_signals():
    ax = rj.plot_effects(hostile_fit(), MARKUP, ax=axes())
    signals = rj.signals(hostile_fit()).query("trait == @MARKUP")
    intervals = [line.get_xdata() for line in ax.lines[:4:2]]
    np.testing.assert_allclose(intervals, signals[["effect_lower", "effect_upper"]])


def test_size_and_trace_show_the_draws():
    fit = Fit(hostile_fit())
    sizes = fit.draws("size")[:, :, 1].ravel()
    prior, posterior = (
        bars.get_data().values[::2] for bars in rj.plot_size(fit.idata, MARKUP, ax=axes()).patches
    )
    assert posterior[2] == pytest.approx(np.mean(sizes == 2)) and prior.argmax() == 0
    ax = rj.plot_trace(fit.idata, MARKUP, ax=axes())
    np.testing.assert_array_equal(ax.child_axes[0].lines[0].get_ydata(), sizes)
    assert {label.get_text() for label in ax.get_yticklabels()[:2]} == {"rs12", "rs30"}


def test_traits_by_transcripts():
    ax = rj.plot_traits(hostile_fit(), ax=axes())
    np.testing.assert_allclose(ax.collections[0].get_array().ravel(), [1, 0, 0], atol=0.05)
    assert NULL in texts(ax)
    assert "No transcript" in texts(rj.plot_traits(hostile_fit(), [NULL], ax=axes()))


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match="no trait 'absent'"):
        rj.plot_size(hostile_fit(), "absent")
    with pytest.raises(ValueError, match="no signal 9"):
        rj.plot_locus(hostile_fit(), FORMULA, 9)


@given(st.text(), st.integers(3, 40))
def test_names_are_cut_to_printable_text(name, length):
    assert len(short(name, length)) == min(len(name), length) and short(name, length).isprintable()
