import json
from itertools import product
from math import isnan, nan

import numpy as np
import pytest
from evaluation.evaluation_support import ELSEWHERE, HALF_OF_LESION, LESION, mask, printed_json
from grand_challenge_metrics import stats as platform
from hypothesis import given
from hypothesis import strategies as st

import petseg
from petseg.volume import Volume

NEIGHBOURS_18 = [step for step in product((-1, 0, 1), repeat=3) if 1 <= np.abs(step).sum() <= 2]
FACES = [step for step in NEIGHBOURS_18 if np.abs(step).sum() == 1]


@st.composite
def mask_pairs(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = tuple(random.integers(1, 8, 3).tolist())
    spacing_mm = tuple(random.uniform(0.5, 5, 3))
    densities = [draw(st.sampled_from([0.1, 0.2, 0.05, 0.5, 0.9, 0, 1])) for _ in range(2)]
    return [Volume.from_array(random.random(shape) < density, spacing_mm) for density in densities]


def around(voxel, steps):
    return {tuple(np.add(voxel, step).tolist()) for step in steps}


def flood_fill(voxels):
    left, lesions = set(voxels), []
    while left:
        lesion, rim = set(), {left.pop()}
        while rim:
            lesion |= rim
            rim = set().union(*(around(voxel, NEIGHBOURS_18) for voxel in rim)) & left
            left -= rim
        lesions.append(lesion)
    return lesions


def by_definition(prediction, truth):
    p, t = (set(map(tuple, np.argwhere(volume.array).tolist())) for volume in (prediction, truth))
    spacing = np.array(truth.grid.spacing_mm)
    ml = spacing.prod() / 1000
    predicted, true = flood_fill(p), flood_fill(t)
    metrics = {"fpv_ml": ml * sum(len(lesion) for lesion in predicted if not lesion & t)}
    if not t:
        return metrics

    def matches(lesion, others):
        return any(10 * len(lesion & other) >= len(lesion | other) for other in others)

    tp = sum(matches(lesion, predicted) for lesion in true)
    fp = sum(not matches(lesion, true) for lesion in predicted)
    sensitivity, ppv = len(p & t) / len(t), len(p & t) / len(p) if p else 0
    metrics |= {
        "dsc": 2 * len(p & t) / (len(p) + len(t)),
        "fnv_ml": ml * sum(len(lesion) for lesion in true if not lesion & p),
        "lesion_f1": 2 * tp / (2 * tp + fp + len(true) - tp),
        "sensitivity": sensitivity,
        "ppv": ppv,
        "accuracy_score": 0.5 * sensitivity + 0.5 * ppv,
        "jaccard": len(p & t) / len(p | t),
        "volume_ratio": len(p) / len(t),
    }
    if not p:
        return metrics
    a, b = (np.array([voxel for voxel in side if around(voxel, FACES) - side]) * spacing for side in (p, t))
    distances = np.linalg.norm(a[:, None] - b, axis=2)
    there, back = np.sort(distances.min(axis=1)), np.sort(distances.min(axis=0))
    return metrics | {
        "centre_distance_mm": np.linalg.norm((np.mean(list(p), 0) - np.mean(list(t), 0)) * spacing),
        "assd_mm": (there.sum() + back.sum()) / (len(a) + len(b)),
        "hausdorff_mm": max(there[-1], back[-1]),
        "hausdorff95_mm": max(way[int(0.95 * (len(way) - 1))] for way in (there, back)),
    }


@given(mask_pairs())
def test_every_metric_equals_its_definition(pair):
    ours = petseg.evaluate(*pair).metrics()
    assert ours == pytest.approx(dict.fromkeys(ours, nan) | by_definition(*pair), nan_ok=True)


@given(mask_pairs(), st.sampled_from(["RAS", "SPL", "AIR"]))
def test_voxel_order_changes_nothing(pair, order):
    prediction, truth = pair
    expected = pytest.approx(petseg.evaluate(prediction, truth).metrics(), nan_ok=True, abs=1e-9)
    assert petseg.evaluate(prediction.turned_to(order), truth).metrics() == expected
    assert petseg.evaluate(prediction, truth.turned_to(order)).metrics() == expected


@given(mask_pairs())
def test_the_lesion_table_adds_up_to_the_false_volumes(pair):
    result = petseg.evaluate(*pair, edition="II")
    for outcome, volume_ml in (("invented", result.fpv_ml), ("missed", result.fnv_ml)):
        rows = [row for row in result.lesions() if row["outcome"] == outcome]
        assert sum(row["volume_ml"] for row in rows) == pytest.approx(volume_ml)


@given(mask_pairs().filter(lambda pair: all(volume.array.any() for volume in pair)))
def test_hausdorff_distances_equal_the_platforms(pair):
    theirs = platform.hausdorff_distance_measures(pair[0].array, pair[1].array, pair[0].grid.spacing_mm)
    ours = petseg.evaluate(*pair)
    assert ours.hausdorff_mm == pytest.approx(theirs.distance)
    assert ours.hausdorff95_mm == pytest.approx(theirs.percentile_distance)


def test_lesions_join_at_an_edge_but_not_at_a_corner():
    truth = mask((1, 1, 1))
    assert petseg.evaluate(mask((1, 1, 1), (1, 2, 2)), truth).fpv_ml == 0
    assert petseg.evaluate(mask((1, 1, 1), (2, 2, 2)), truth).fpv_ml == 1


def test_a_lesion_matches_from_an_iou_of_a_tenth():
    voxel = mask((1, 1, 0))
    assert petseg.evaluate(voxel, mask(np.s_[1, 1, :])).lesion_f1 == 1
    assert petseg.evaluate(voxel, mask(np.s_[1, 1, :], (1, 2, 9))).lesion_f1 == 0


@pytest.mark.parametrize("edition", ["I", "II", "III", "IV", "V"])
def test_a_tumour_free_case_counts_only_its_false_positives(edition):
    result = petseg.evaluate(mask(ELSEWHERE), mask(), edition)
    assert isnan(result.dsc)
    assert result.fpv_ml == 3
    assert result.fnv_ml == 0 if edition == "II" else isnan(result.fnv_ml)


def test_an_empty_prediction_misses_everything():
    result = petseg.evaluate(mask(), mask(LESION, ELSEWHERE))
    assert (result.dsc, result.fpv_ml, result.fnv_ml, result.accuracy_score) == (0, 0, 11, 0)


def test_an_unknown_edition_is_refused():
    with pytest.raises(petseg.InputError, match="no edition 'VI'"):
        petseg.evaluate(mask(), mask(), "VI")


def test_the_lesion_table_says_where_and_how_large():
    rows = petseg.evaluate(mask(HALF_OF_LESION), mask(LESION, ELSEWHERE)).lesions()
    assert [(row["outcome"], row["volume_ml"], row["overlap"]) for row in rows] == [
        ("found", 8, 0.5),
        ("missed", 3, 0),
        ("confirmed", 4, 1),
    ]
    assert [rows[1][key] for key in ("x", "y", "z", "x_mm", "y_mm", "z_mm")] == [6, 6, 5, 120, 60, 25]


def test_thousands_of_lesions_are_told_apart():
    truth = np.zeros((40, 40, 40), np.uint8)
    truth[::2, ::2, ::2] = 1
    result = petseg.evaluate(
        *(Volume.from_array(a, (10, 10, 10)) for a in (truth * (np.arange(40) < 30), truth))
    )
    assert (result.fpv_ml, result.fnv_ml) == (0, 2000)


def test_the_organisers_figures_are_reproduced(data, petseg_command):
    folder = data / "masks/iterations"
    (theirs,) = json.loads((folder / "dice_scores.json").read_text()).values()
    (area,) = json.loads((folder / "dice_scores_AUC.json").read_text()).values()
    ours = printed_json(petseg_command("evaluate", folder, folder / "truth.nii.gz", "--json"))
    assert [step["dsc"] for step in ours["steps"]] == pytest.approx(
        [step["dice"] for step in theirs], abs=1e-9
    )
    assert ours["dsc_auc"] == pytest.approx(area["auc"], abs=1e-9)
    assert ours["steps"][0]["fpv_ml"] == pytest.approx(0.904619, abs=1e-6)
    assert ours["steps"][0]["fnv_ml"] == pytest.approx(0.953517, abs=1e-6)
