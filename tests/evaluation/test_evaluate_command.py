import subprocess
import sys

import numpy as np
import pydicom
import pytest
from evaluation.evaluation_support import ELSEWHERE, HALF_OF_LESION, LESION, mask, printed_json, refusal, save

from petseg.evaluation.cases import evaluate_folders
from petseg.io.tables import read_table
from petseg.volume import Volume

CASES = {
    "perfect": (mask(LESION), mask(LESION)),
    "partial": (mask(HALF_OF_LESION), mask(LESION, ELSEWHERE)),
    "healthy": (mask(ELSEWHERE), mask()),
}
MEANS = pytest.approx([(1 + 8 / 15) / 2, 1, 1.5])


def headline(result):
    return [result["dsc"], result["fpv_ml"], result["fnv_ml"]]


def lay_out(root, prediction_file="{}.nii.gz", truth_file="{}.nii.gz"):
    for case, (prediction, truth) in CASES.items():
        save(prediction, root / "predictions" / prediction_file.format(case))
        save(truth, root / "truths" / truth_file.format(case))
    return root / "predictions", root / "truths"


@pytest.fixture
def folders(tmp_path):
    return lay_out(tmp_path)


def test_two_masks_give_strict_json(petseg_command, folders):
    outcome = petseg_command("evaluate", *(folder / "healthy.nii.gz" for folder in folders), "--json")
    assert headline(printed_json(outcome)) == [None, 3, None]


@pytest.mark.parametrize(
    "layout",
    [
        ("{}.nii.gz", "{}.nii.gz"),
        ("{}/mask.nii.gz", "{}/truth.nii.gz"),
        ("{}_0000.mha", "{}_SEG.nrrd"),
        ("{}_scan.nii.gz", "{}/scan/SEG.nii.gz"),
    ],
)
def test_two_folders_give_the_means_in_any_usual_layout(petseg_command, tmp_path, layout):
    folders = lay_out(tmp_path, *layout)
    (folders[0] / "._partial.nii.gz").write_text("left by macOS")
    assert headline(printed_json(petseg_command("evaluate", *folders, "--json"))) == MEANS


def test_scans_beside_the_masks_are_not_taken_for_cases(tmp_path):
    folders = lay_out(tmp_path, "{}/mask.nii.gz", "{}/truth.nii.gz")
    for stray in (
        "predictions/partial/mask_ct",
        "truths/partial/pet",
        "truths/partial/truth_ct",
        "truths/new/pet",
    ):
        save(mask(), tmp_path / f"{stray}.nii.gz")
    assert headline(evaluate_folders(*folders).means) == MEANS


def test_edition_ii_counts_a_healthy_case_in_the_fnv(petseg_command, folders):
    assert printed_json(petseg_command("evaluate", *folders, "--edition", "ii", "--json"))["fnv_ml"] == 1


def test_the_summary_says_how_many_cases_each_mean_is_over(petseg_command, folders):
    lines = [line.split() for line in petseg_command("evaluate", *folders).out.splitlines()]
    assert ["dsc", "0.7667", "2"] in lines
    assert ["fpv_ml", "1.0000", "3"] in lines


def test_the_tables_hold_each_case_and_lesion(petseg_command, folders, tmp_path):
    petseg_command("evaluate", *folders, "-o", tmp_path / "cases.csv", "--lesions", tmp_path / "lesions.csv")
    fnv = {row.cells["case"]: row.cells["fnv_ml"] for row in read_table(tmp_path / "cases.csv", ["case"])}
    assert fnv == {"healthy": "", "partial": "3.0", "perfect": "0.0"}
    outcomes = {
        (row.cells["case"], row.cells["outcome"]) for row in read_table(tmp_path / "lesions.csv", ["case"])
    }
    assert {("partial", "missed"), ("healthy", "invented"), ("perfect", "found")} <= outcomes


def test_missing_predictions_are_listed_or_scored_as_empty(petseg_command, folders, tmp_path):
    for case in ("partial", "healthy"):
        (folders[0] / f"{case}.nii.gz").unlink()
    assert "healthy, partial" in refusal(petseg_command("evaluate", *folders, "-o", tmp_path / "cases.csv"))
    assert not (tmp_path / "cases.csv").exists()
    outcome = petseg_command("evaluate", *folders, "--missing-as-empty", "--json")
    assert headline(printed_json(outcome)) == [0.5, 0, 5.5]


def test_predictions_that_match_no_truth_are_never_scored_as_all_missing(petseg_command, tmp_path):
    folders = lay_out(tmp_path, "team_{}.nii.gz")
    assert "team_healthy" in refusal(petseg_command("evaluate", *folders, "--missing-as-empty"))


def test_a_prediction_without_a_truth_is_named(petseg_command, folders):
    save(mask(), folders[0] / "extra.nii.gz")
    outcome = petseg_command("evaluate", *folders)
    assert outcome.code == 0
    assert "extra" in outcome.err


def test_a_shared_folder_never_scores_a_mask_against_itself(petseg_command, tmp_path):
    folder, _ = lay_out(tmp_path, "{}/mask.nii.gz", "../predictions/{}/truth.nii.gz")
    assert headline(evaluate_folders(folder, folder).means) == MEANS
    (folder / "partial/truth.nii.gz").unlink()
    assert "both prediction and truth for partial" in refusal(petseg_command("evaluate", folder, folder))


def test_one_case_folder_is_scored_under_its_name(tmp_path):
    save(mask(LESION), tmp_path / "out/patient/mask.nii.gz")
    save(mask(LESION), tmp_path / "patient/truth.nii.gz")
    (case,) = evaluate_folders(tmp_path / "out", tmp_path / "patient").by_case()
    assert (case["case"], case["dsc"]) == ("patient", 1)


def test_two_masks_for_one_case_are_refused(petseg_command, folders):
    save(mask(), folders[0] / "Partial.mha")
    assert "same case" in refusal(petseg_command("evaluate", *folders))


@pytest.mark.parametrize(("value", "dtype"), [(255, np.uint8), (1.0, np.float32), (7, np.int16)])
def test_any_label_is_foreground(petseg_command, tmp_path, value, dtype):
    prediction = save(mask(LESION, value=value, dtype=dtype).turned_to("RAS"), tmp_path / "a.mha")
    outcome = petseg_command("evaluate", prediction, save(mask(LESION), tmp_path / "b.nii.gz"), "--json")
    assert headline(printed_json(outcome)) == [1, 0, 0]


def test_a_probability_map_is_refused(petseg_command, folders):
    save(mask(LESION, value=0.7, dtype=np.float32), folders[0] / "partial.nii.gz")
    message = refusal(petseg_command("evaluate", *folders))
    assert "partial.nii.gz" in message
    assert "probabilit" in message


def test_another_grid_is_refused_with_both_grids(petseg_command, folders):
    save(Volume.from_array(np.zeros((4, 5, 6), np.uint8), (1, 1, 1)), folders[0] / "partial.nii.gz")
    message = refusal(petseg_command("evaluate", *folders))
    assert "6 x 5 x 4" in message
    assert "10 x 9 x 8" in message


def test_an_rtstruct_serves_as_the_truth(petseg_command, data):
    files = sorted(path for path in (data / "dicom/sarcoma-001-wholebody").rglob("*") if path.is_file())
    rtstruct = next(
        file for file in files if pydicom.dcmread(file, specific_tags=["Modality"]).Modality != "PT"
    )
    outline = data / "wholebody/fdg-sarcoma/truth.nii.gz"
    outcome = petseg_command("evaluate", outline, rtstruct, "--structure", "GTV_Mass", "--json")
    assert printed_json(outcome)["dsc"] > 0.99


def test_a_table_never_replaces_a_mask(petseg_command, folders):
    truth = folders[1] / "partial.nii.gz"
    before = truth.read_bytes()
    assert ".csv" in refusal(petseg_command("evaluate", *folders, "-o", truth))
    assert truth.read_bytes() == before


class TestInteractiveRuns:
    @pytest.fixture
    def runs(self, tmp_path):
        for case in "ab":
            save(mask(LESION), tmp_path / f"truths/{case}.nii.gz")
            for step in range(11):
                save(mask(LESION) if step == 10 else mask(), tmp_path / f"runs/{case}/iter_{step}.nii.gz")
        return tmp_path / "runs", tmp_path / "truths"

    def test_steps_give_the_last_figures_and_the_areas(self, petseg_command, runs):
        result = printed_json(petseg_command("evaluate", *runs, "--json"))
        assert (result["dsc"], result["dsc_auc"], result["fnv_ml_auc"]) == (1, 0.5, 8 * 9.5)

    @pytest.mark.parametrize(("step", "message"), [(3, "every step"), (10, "number of steps")])
    def test_a_missing_step_is_refused(self, petseg_command, runs, step, message):
        (runs[0] / f"a/iter_{step}.nii.gz").unlink()
        assert message in refusal(petseg_command("evaluate", *runs))


def test_many_pairs_keep_their_names_and_their_errors_across_processes(petseg_command, tmp_path):
    for case in range(8):
        save(mask(LESION, np.s_[6, 6, :case]), tmp_path / f"predictions/{case}.nii")
        save(mask(LESION), tmp_path / f"truths/{case}.nii")
    folders = tmp_path / "predictions", tmp_path / "truths"
    cases = printed_json(petseg_command("evaluate", *folders, "--json"))["cases"]
    assert [(case["case"], case["fpv_ml"]) for case in cases] == [(str(case), case) for case in range(8)]
    (folders[0] / "3.nii").write_text("cut short")
    (message,) = refusal(petseg_command("evaluate", *folders)).splitlines()
    assert "3.nii" in message


def test_evaluating_imports_no_network_library(folders):
    command = [sys.executable, "-X", "importtime", "-m", "petseg", "evaluate", *folders]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "cc3d" in imported
    assert not imported & {"torch", "openvino", "pandas", "matplotlib"}
