import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymc_rjmlp as rj
from pymc_rjmlp.summaries.findings import describe
from pymc_rjmlp.summaries.sets import two_decimals
from pymc_rjmlp.summaries.store import Fit
from tests.reference.hostile import FORMULA, MARKUP, hostile_fit, with_tables


@pytest.mark.parametrize(
    ("columns", "place"),
    [
        ({}, "rs1 (1:600,000)"),
        ({"lead_snp": "1:600000:A:C"}, "1:600000:A:C"),
        ({"lead_snp": "chr1_600000_A_C_b38"}, "chr1_600000_A_C_b38"),
        ({"lead_snp": "1:6000001:A:C"}, "1:6000001:A:C (1:600,000)"),
        ({"pos": 0}, "rs1 (chromosome 1)"),
        ({"pos": 0, "cm": 0.0}, "rs1 (chromosome 1, 0.0 cM)"),
        ({"pos": 0, "chrom": ""}, "rs1"),
    ],
)
def test_a_finding_gives_its_position_once(columns, place):
    signals = Fit(hostile_fit()).table("signals").assign(**{"lead_snp": "rs1"} | columns)
    text = describe(Fit(with_tables(signals=signals)), [FORMULA])
    assert f"the locus at {place} is associated" in text[FORMULA][0]


def test_a_direct_signal_is_called_so_only_beside_transcripts():
    fit = Fit(hostile_fit())
    assert all("No transcript" in line for line in describe(fit, [MARKUP])[MARKUP][:2])
    alone = Fit(with_tables(transcripts=fit.table("transcripts").head(0)))
    assert "transcript" not in " ".join(describe(alone, [MARKUP])[MARKUP])


@given(st.floats(0, 1) | st.floats(0.94, 0.96))
def test_rounding_never_makes_a_finding(probability):
    shown = float(two_decimals(probability))
    assert shown == pytest.approx(probability, abs=0.01)
    assert (shown >= 0.95) == (probability >= 0.95)


def test_a_time_course_says_when_an_effect_is_largest():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.binomial(2, 0.4, (200, 5))).add_prefix("rs").rename("i{}".format)
    y = np.outer(x["rs2"], [0, -1, -2, -3, -2, -1]) + rng.normal(size=(200, 6))
    study = rj.Study(x, pd.DataFrame(y, x.index, range(1, 7)), kinship="none", timecourse=True)
    idata = rj.fit_curves(rj.Catalog.from_snps(study), random_seed=1, cores=1, progressbar=False)
    fit = Fit(idata)
    (text,) = describe(fit, fit.traits).values()
    assert "largest at time 4, when each copy of the effect allele changes" in text[0]
    assert float(text[0].split("trait by ")[1].split()[0]) == pytest.approx(-3, abs=0.4)
