from pathlib import Path

import numpy as np
import pytest
from evaluation.evaluation_support import ELSEWHERE, LESION, mask, printed_json, refusal, save, table
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from petseg.evaluation.editions import Edition
from petseg.evaluation.leaderboard import rank
from petseg.evaluation.ranking import rank_means

TABLE_2022 = Path(__file__).parents[2] / "docs/autopet-2022.csv"
MEANS = "team,dsc,fpv_ml,fnv_ml"
BY_CASE = "case,dsc,fpv_ml,fnv_ml"


def scores(standings):
    return [(standing.team, standing.score) for standing in standings]


def test_the_2022_table_puts_blackbean_first_and_bdav_second(petseg_command):
    rows = printed_json(petseg_command("rank", TABLE_2022, "--json"))
    assert [(row["team"], row["score"]) for row in rows[:2]] == [("Blackbean", 1.25), ("BDAV", 2.0)]


def test_the_organisers_example_for_edition_iii_is_reproduced(tmp_path):
    ranks = {"A": ("2122", "1111", "2222"), "B": ("1233", "2233", "1133"), "C": ("3311", "3322", "3311")}
    lines = [
        f"{team},{1 - int(dsc) / 10},{fpv},{fnv},{subset}"
        for team, metrics in ranks.items()
        for subset, (dsc, fpv, fnv) in enumerate(zip(*metrics, strict=True))
    ]
    standings = rank([table(tmp_path / "t.csv", f"{MEANS},subset", *lines)], "III")
    assert scores(standings) == [("A", 1.625), ("C", 2.125), ("B", 2.25)]


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=8))
def test_scores_follow_equation_1_and_dsc_breaks_ties(teams):
    means = np.array(teams, float)
    ours, places = rank_means(means[:, None], Edition.I.rank_weights)
    dsc, fpv, fnv = rankdata(means * [-1, 1, 1], method="min", axis=0).T
    expected = 0.5 * dsc + 0.25 * fpv + 0.25 * fnv
    assert ours.tolist() == expected.tolist()
    order = list(zip(expected, dsc, strict=True))
    assert places.tolist() == [1 + sum(other < own for other in order) for own in order]


@pytest.mark.parametrize(
    ("edition", "expected"), [("IV", [("a", 1.375), ("b", 1.625)]), ("V", [("b", 1.0), ("a", 2.0)])]
)
def test_interactive_editions_rank_the_areas(tmp_path, edition, expected):
    header = f"{MEANS},dsc_auc,fpv_ml_auc,fnv_ml_auc,lesion_f1_auc"
    path = table(tmp_path / "t.csv", header, "a,0.9,1,1,3,5,9,2", "b,0.8,2,2,4,6,8,3")
    assert scores(rank([path], edition)) == expected


def test_an_entrant_ranks_their_own_table_against_2022(petseg_command, tmp_path):
    for case, volume in {"sick": mask(LESION), "healthy": mask()}.items():
        save(volume, tmp_path / f"truths/{case}.nii.gz")
        save(mask(LESION) if case == "sick" else mask(ELSEWHERE), tmp_path / f"masks/{case}.nii.gz")
    petseg_command("evaluate", tmp_path / "masks", tmp_path / "truths", "-o", tmp_path / "mine.csv")
    best = printed_json(petseg_command("rank", tmp_path / "mine.csv", TABLE_2022, "--json"))[0]
    assert best == {"team": "mine", "score": 1, "rank": 1, "dsc": 1, "fpv_ml": 1.5, "fnv_ml": 0}


def test_equal_means_tie_whatever_the_order_of_the_sum(tmp_path):
    first = table(tmp_path / "a/cases.csv", BY_CASE, "x,0.1,0,0", "y,0.2,0,0", "z,0.3,0,0")
    second = table(tmp_path / "b/cases.csv", BY_CASE, "x,0.3,0,0", "y,0.2,0,0", "z,0.1,0,0")
    assert scores(rank([first, second])) == [("a", 1), ("b", 1)]


def test_subsets_weigh_equally_whatever_their_size(tmp_path):
    tables = [
        table(tmp_path / "a.csv", BY_CASE, "x,0.9,1,1", "y,0.9,1,1", "z,0.1,2,2"),
        table(tmp_path / "b.csv", BY_CASE, "x,0.5,2,2", "y,0.5,2,2", "z,0.2,1,1"),
    ]
    subsets = table(tmp_path / "subsets.csv", "case,subset", "x,fdg", "y,FDG", "z,psma")
    assert scores(rank(tables)) == [("a", 1), ("b", 2)]
    assert scores(rank(tables, "III", subsets)) == [("a", 1.5), ("b", 1.5)]


@pytest.fixture
def close_race(tmp_path):
    """Drawing two cases, "=1+1" loses only when both are y: one time in four."""
    return table(
        tmp_path / "race.csv",
        f"team,{BY_CASE}",
        *("=1+1,x,0.9,0,0", "=1+1,y,0.5,0,0"),
        *("$\\b$ 拂,x,0.5,0,0", "$\\b$ 拂,y,0.6,0,0"),
        *("last,x,0.1,9,9", "last,y,0.1,9,9"),
    )


def test_the_bootstrap_says_how_often_a_rank_holds(petseg_command, close_race):
    rows = printed_json(petseg_command("rank", close_race, "--json"))
    assert [row["keeps_rank"] for row in rows] == pytest.approx([0.75, 0.75, 1], abs=0.04)


def test_names_stay_text_in_the_table_and_the_plot(petseg_command, close_race, tmp_path):
    outcome = petseg_command(
        "rank", close_race, "-o", tmp_path / "board.csv", "--plot", tmp_path / "ranks.svg"
    )
    assert (outcome.code, outcome.err) == (0, "")
    assert (tmp_path / "board.csv").read_text().splitlines()[1].startswith("'=1+1,1.0,1,")
    assert "1. =1+1" in (tmp_path / "ranks.svg").read_text()


def test_a_spreadsheets_table_ranks_as_a_clean_one(tmp_path):
    lines = TABLE_2022.read_text().splitlines()[2:]
    saved = [line.replace(",", ";").replace(".", ",") for line in lines]
    messy = table(
        tmp_path / "t.csv", "\ufeffFinal results;;;", ";;;", "Team;Dice;FPV;FNV (ml)", *saved, ";;;"
    )
    assert rank([messy]) == rank([TABLE_2022])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([MEANS, "a,0.5,1,", "b,0.5,1,1"], "line 2: fnv_ml has no value"),
        ([MEANS, "a,62,1,1"], "fractions from 0 to 1"),
        ([MEANS, "a,0.5,-1,1"], "fpv_ml is -1"),
        ([MEANS, "a,0.5,1,1", "a,0.6,1,1"], "second row"),
        ([MEANS, "a,0.5,1,1", "Total,0.5,1,1"], "summary"),
        ([MEANS, ",0.5,1,1"], "team is empty"),
        ([f"{MEANS},subset", "a,0.5,1,1,fdg", "b,0.5,1,1,psma"], "a has no figures for psma"),
        ([f"{MEANS},case", "a,0.5,1,1,x", "a,0.5,1,1,y", "b,0.9,1,1,x"], "b has no row for y"),
        ([f"{MEANS},case", "a,0.5,1,1,x", "a,0.5,1,1,x"], "repeats the case x"),
        ([f"{MEANS},case", "a,0.5,1,1,x", "b,,1,1,x"], "b has no dsc for x"),
        ([f"{MEANS},case", "a,,1,,x"], "No case has a dsc"),
    ],
)
def test_a_table_that_would_rank_wrongly_is_refused(petseg_command, tmp_path, lines, message):
    assert message in refusal(petseg_command("rank", table(tmp_path / "t.csv", *lines)))


def test_the_leaderboard_never_replaces_its_input(petseg_command, close_race):
    assert "one of the inputs" in refusal(petseg_command("rank", close_race, "-o", close_race))


def test_means_alone_cannot_be_resampled(petseg_command, tmp_path):
    outcome = petseg_command("rank", TABLE_2022, "--plot", tmp_path / "p.png", "-o", tmp_path / "t.csv")
    assert "only means" in refusal(outcome)
    assert not list(tmp_path.iterdir())
