"""A cross file holds more than the analysis at hand needs."""

import pandas as pd
import pytest

import pymc_rjmlp as rj


@pytest.fixture
def cross(tmp_path):
    rows = ["wk1,wk2,wk3,liver,sex,id,m1,m2", ",,,,,,1,2", ",,,,,,0,0"]
    rows += [
        f"{i},{i * i},{i % 5},{i % 7},{'fm'[i % 2]},a{i},{'AHB'[i % 3]},{'AHBH'[i % 4]}"
        for i in range(24)
    ]
    (tmp_path / "cross.csv").write_text("\n".join(rows))
    return tmp_path / "cross.csv"


def test_a_column_that_is_no_time_is_named(cross):
    with pytest.raises(ValueError, match=r"'liver' names no time.*--trait"):
        rj.Study.from_cross(cross, timecourse=True)
    study = rj.Study.from_cross(cross, timecourse=True, trait=["wk1", "wk2", "wk3"])
    assert list(study.times) == [1, 2, 3]


def test_an_unused_sex_is_noted(cross):
    sex = pd.DataFrame({"sex": list("fm") * 12}, [f"a{i}" for i in range(24)])
    assert "sex is not a covariate" in rj.Study.from_cross(cross).notes[-1]
    assert "sex is not a covariate" not in " ".join(rj.Study.from_cross(cross, sex).notes)
