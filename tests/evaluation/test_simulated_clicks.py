import pytest
from evaluation.evaluation_support import printed_json, refusal, save
from interaction.interaction_support import ball, study_of, threshold_model, volume

BRIGHT, FAINT = ball((14, 14, 12), 15), ball((40, 30, 26), 12)


@pytest.fixture
def scans(tmp_path):
    save(study_of(10 * BRIGHT + 3.5 * FAINT).pet, tmp_path / "scans/patient/pet.nii.gz")
    save(volume(BRIGHT | FAINT), tmp_path / "scans/patient/truth.nii.gz")
    return tmp_path / "scans"


@pytest.mark.parametrize(("options", "steps"), [([], 6), (["--edition", "IV"], 11)])
def test_simulated_clicks_recover_a_missed_lesion(petseg_command, scans, tmp_path, options, steps):
    threshold_model(tmp_path / "model")
    command = ["evaluate", scans, "--simulate-clicks", "--model", tmp_path / "model", "--json", *options]
    result = printed_json(petseg_command(*command))
    found = [step["lesion_f1"] for step in result["steps"]]
    assert (len(found), found[0], found[-1]) == (steps, 2 / 3, 1)
    assert result["lesion_f1_auc"] == pytest.approx(sum(found) - (found[0] + found[-1]) / 2)


def test_a_scan_without_a_truth_is_named(petseg_command, scans):
    (scans / "patient/truth.nii.gz").unlink()
    assert "none for patient" in refusal(petseg_command("evaluate", scans, "--simulate-clicks"))


def test_a_model_is_never_ignored(petseg_command, scans):
    assert "--simulate-clicks" in refusal(petseg_command("evaluate", scans, scans, "--model", "petseg"))
