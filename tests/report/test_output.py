import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_rjmlp.io.output import as_text, whole_file, write_table


@pytest.mark.parametrize(
    "name", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-AT", "-1\n+2"]
)
def test_formulas_become_text(name):
    assert as_text(name) == f"'{name}"


@pytest.mark.parametrize("name", ["-", "+", "-1.5", "-1e-3", "007", "HLA-A", "1:5:A:-", "<b>", ""])
def test_ordinary_text_is_unchanged(name):
    assert as_text(name) == name


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_are_unchanged_even_as_text(number):
    assert as_text(repr(number)) == repr(number)


@pytest.mark.parametrize(("name", "sep"), [("t.tsv", "\t"), ("t.CSV", ","), ("t.tsv.gz", "\t")])
def test_table_reads_back(tmp_path, name, sep):
    frame = pd.DataFrame({"=h": ["=1+1", "a\t=2", "-"], "x": [-0.5, 0.123456789, 2.0]})
    write_table(frame, tmp_path / name)
    back = pd.read_csv(tmp_path / name, sep=sep)
    assert back.to_dict("list") == {"'=h": ["'=1+1", "a\t=2", "-"], "x": frame["x"].tolist()}
    assert frame["=h"][0] == "=1+1"


def test_a_file_is_replaced_only_on_request_and_only_whole(tmp_path):
    path = tmp_path / "t.tsv"
    path.write_text("mine")
    with pytest.raises(ValueError, match="--overwrite"):
        write_table(pd.DataFrame({"a": [1]}), path)
    with pytest.raises(KeyboardInterrupt), whole_file(path, overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [p.read_text() for p in tmp_path.iterdir()] == ["mine"]
    write_table(pd.DataFrame({"a": [1]}), path, overwrite=True)
    assert path.read_text() == "a\n1\n"
