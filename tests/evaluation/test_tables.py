import csv
from contextlib import suppress
from math import isnan, nan

import numpy as np
import pytest
from evaluation.evaluation_support import table
from hypothesis import given, settings
from hypothesis import strategies as st

from petseg.errors import InputError
from petseg.io import tables
from petseg.io.tables import read_table, write_table

COLUMNS = ("team", "dsc", "fpv_ml")


def contents(path):
    return [(row.cells["team"], row.number("dsc"), row.number("fpv_ml")) for row in read_table(path, COLUMNS)]


@pytest.mark.parametrize(
    "text",
    [
        "team,dsc,fpv_ml\nMüller,0.62,2.845",
        "\ufeffteam;dsc;fpv_ml\r\nMüller;0,62;2,845\r\n;;\r\n",
        "Results, final\n\nTEAM\tDSC \tFPV (ml)\n\nMu\u0308ller\t0.62\t2.845\n",
        'sep=,\rfpv_ml, note, dsc, team,\r"2,845", "a; b", "0,62", Müller ,\r',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert contents(tmp_path / "t.csv") == [("Müller", 0.62, 2.845)]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["team,dsc,fpv_ml", 'a,0.5,"1,234"'], "line 2: fpv_ml is '1,234', which may be"),
        (["team;dsc;fpv_ml", "a;0,5;1.234"], "which may be a decimal or thousands"),
        (["team,dsc,fpv_ml", "a,0,5,1,2"], "line 2 has more cells"),
        (["team,dsc,fpv_ml", "a,0.5,3 ml"], "plain number"),
        (["team,dsc,fpv_ml", "a,0.5,1e999"], "plain number"),
        (["team,dsc,DSC,fpv_ml", "a,1,1,1"], "two columns for dsc"),
        (["team;dsc", "a;1"], "no column fpv_ml"),
        (["team,dsc,fpv_ml"], "no rows"),
        ([], "no column team"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        contents(table(tmp_path / "t.csv", *lines))


def test_another_encoding_is_refused_with_the_fix(tmp_path):
    (tmp_path / "t.csv").write_bytes("team\nMüller".encode("cp1252"))
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_table(tmp_path / "t.csv", ["team"])


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_MB * 10**6 + 1)
    with pytest.raises(InputError, match="larger than"):
        read_table(tmp_path / "t.csv", ["team"])


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "'=quoted"])
def test_a_formula_is_written_as_text_and_read_back(tmp_path, name):
    write_table(tmp_path / "t.csv", [{"team": name, "dsc": np.float64(-0.5), "fpv_ml": nan}])
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1] == [f"'{name}", "-0.5", ""]
    ((team, dsc, fpv_ml),) = contents(tmp_path / "t.csv")
    assert (team, dsc, isnan(fpv_ml)) == (name, -0.5, True)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_numbers_survive_writing_exactly(tmp_path_factory, numbers):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    write_table(path, [{"value": number} for number in numbers])
    assert [row.number("value") for row in read_table(path, ["value"])] == numbers


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*",;\t\n\r\"' .-e10\0é", "team,dsc,fpv_ml\n", "a,1,2\n"]), max_size=20))
def test_any_text_gives_finite_rows_or_a_message(tmp_path_factory, pieces):
    path = table(tmp_path_factory.getbasetemp() / "fuzzed.csv", "team,dsc,fpv_ml", "".join(pieces))
    with suppress(InputError):
        assert not np.isinf([numbers for _, *numbers in contents(path)]).any()
