import numpy as np
import pytest
from evaluation.evaluation_support import printed_json, refusal, table

from petseg.errors import InputError
from petseg.evaluation.statistics import compare_methods, icc
from petseg.io.tables import read_table


def test_two_methods_get_both_paired_tests():
    result = compare_methods({"a": [2, 4, 6, 8, 10], "b": [1, 2, 3, 4, 5]})
    # t = 3 / sqrt(2.5 / 5) on 4 degrees of freedom; all five signs agree in 2 of 32 ways.
    assert (result.mean_difference, result.t_test_p, result.wilcoxon_p) == pytest.approx(
        (3, 0.0132356, 2 / 32)
    )
    assert result.difference_ci95 == pytest.approx((3 - 2.7764 * 0.5**0.5, 3 + 2.7764 * 0.5**0.5), abs=1e-4)


def test_more_methods_get_friedman_nemenyi_and_benjamini_hochberg():
    cases = np.arange(11.0)
    result = compare_methods({"a": cases, "b": cases + 1, "c": cases + 2})
    assert result.friedman_p == pytest.approx(np.exp(-22 / 2))
    near, far, _ = result.pairs
    # Mean ranks 1 apart over 11 cases give q = 2.345; the tabled 5 % value for three methods is 2.343.
    assert (near.first, near.second, near.nemenyi_p) == ("a", "b", pytest.approx(0.05, abs=5e-4))
    assert (near.adjusted_p, far.adjusted_p) == pytest.approx((near.nemenyi_p, 3 * far.nemenyi_p))


@pytest.mark.filterwarnings("error")
def test_equal_methods_do_not_differ():
    same = [0.5, 0.7, 0.9]
    assert compare_methods({"a": same, "b": same}).wilcoxon_p == 1
    assert compare_methods({"a": same, "b": same, "c": same}).friedman_p == 1


@pytest.mark.parametrize("second", [[1, 2], [1, 2, np.nan]])
def test_values_that_are_not_paired_are_refused(second):
    with pytest.raises(InputError):
        compare_methods({"a": [1, 2, 3], "b": second})


def test_icc_is_shrout_and_fleiss_value_for_absolute_agreement():
    judges = np.array([[9, 6, 8, 7, 10, 6], [2, 1, 4, 1, 5, 2], [5, 3, 6, 2, 6, 4], [8, 2, 8, 6, 9, 7]])
    assert icc(judges) == pytest.approx(0.29, abs=0.005)


def test_tables_are_paired_by_case_and_undefined_cases_are_named(petseg_command, tmp_path):
    first = table(tmp_path / "a.csv", "case,dsc", "x,0.5", "y,0.7", "z,0.9", "healthy,")
    second = table(tmp_path / "b.csv", "case,dsc", "healthy,", "z,0.6", "y,0.5", "x,0.4")
    result = printed_json(petseg_command("compare", first, second, "--json"))
    expected = compare_methods({"a": [0.5, 0.7, 0.9], "b": [0.4, 0.5, 0.6]})
    assert (result["t_test_p"], result["left_out"]) == (expected.t_test_p, ["healthy"])


def test_one_table_may_hold_a_column_for_each_method(petseg_command, tmp_path):
    path = table(tmp_path / "t.csv", "Case;unet;forest;vote", "x;0,9;0,8;0,5", "y;0,8;0,7;0,6")
    outcome = petseg_command("compare", path)
    assert "friedman_p" in outcome.out
    assert ["unet", "vote", "0.3000"] in [line.split()[:3] for line in outcome.out.splitlines()]


def test_columns_called_test_and_retest_are_taken_by_name(petseg_command, tmp_path):
    path = table(tmp_path / "t.csv", "case,age,retest,test", "x,60,11,9", "y,70,22,18")
    assert printed_json(petseg_command("compare", path, "--retest", "--json"))["bias_percent"] == 20


def test_a_retest_gives_repeatability_a_table_and_a_plot(petseg_command, tmp_path):
    days = [
        table(tmp_path / "day1/cohort.csv", "case,tmtv_ml", "x,9", "y,21", "z,40", "healthy,0"),
        table(tmp_path / "day2/cohort.csv", "case,tmtv_ml", "x,11", "y,19", "z,40", "healthy,0"),
    ]
    outputs = ["-o", tmp_path / "trt.csv", "--plot", tmp_path / "plot.png"]
    result = printed_json(petseg_command("compare", *days, "--retest", "--json", *outputs))
    assert [row.number("trt_percent") for row in read_table(tmp_path / "trt.csv", ["case"])] == [20, 10, 0]
    assert (result["trt_percent_mean"], result["repeatability_coefficient_percent"]) == (10, 19.6)
    assert (result["bias_percent"], result["left_out"]) == (pytest.approx(10 / 3), ["healthy"])
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (["case,dsc", "x,0.5", "y,0.6"], [], "2 to 100 methods"),
        (["case,a,b", "x,1,2"], [], "Fewer than two cases"),
        (["case,a,b,c", "x,1,2,3", "y,1,2,3"], ["--retest"], "not a, b, c"),
        (["case,a,b", "x,-1,2", "y,1,2"], ["--retest"], "not negative"),
        (["case,a,b", "x,1,2", "y,1,2"], ["--plot", "p.png"], "Add --retest"),
        (["case,dsc,fpv_ml", "x,0.5,2", "y,0.6,3"], ["--metric", "dcs"], "no column dcs"),
        (["case,tmtv_ml,tlg", "x,5,20", "y,6,30"], [], "no column dsc"),
    ],
)
def test_what_cannot_be_compared_is_refused(petseg_command, tmp_path, lines, options, message):
    assert message in refusal(petseg_command("compare", table(tmp_path / "t.csv", *lines), *options))
