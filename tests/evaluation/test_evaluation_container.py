import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from evaluation.evaluation_support import ELSEWHERE, HALF_OF_LESION, LESION, mask, save, strict_json, table
from grand_challenge_forge import forge

from petseg.challenge.evaluation import evaluate_submission
from petseg.errors import InputError

CASES = {"sick": (mask(HALF_OF_LESION), mask(LESION)), "healthy": (mask(ELSEWHERE), mask())}


def image_socket(name):
    return {"slug": name, "relative_path": f"images/{name}", "super_kind": "Image"}


class Submission:
    """Laid out by the platform's own generator, with our masks in place of its stubs."""

    def __init__(self, root):
        self.folders = self.input, self.output, self.truth = root / "input", root / "output", root / "truth"
        flag = {
            "slug": "data-centric-model",
            "relative_path": "data-centric-model.json",
            "super_kind": "Value",
        }
        self.jobs = forge.generate_predictions_json(
            inputs=[image_socket("ct"), image_socket("pet")],
            outputs=[flag, image_socket("automated-petct-lesion-segmentation")],
            number_of_jobs=len(CASES),
        )
        with zipfile.ZipFile(root / "pack.zip", "w") as pack:
            forge.generate_prediction_files(
                output_zip_file=pack, target_zpath=Path("input"), predictions=self.jobs
            )
            pack.extractall(root)
        for job, (case, (prediction, truth)) in zip(self.jobs, CASES.items(), strict=True):
            job["inputs"][0]["image"]["name"] = f"{job['pk']}.mha"
            job["inputs"][1]["image"]["name"] = f"{case}.mha"
            save(prediction, self.mask_of(job))
            save(truth, self.truth / f"{case}.nii.gz")
        self.write_jobs()

    def mask_of(self, job):
        return next((self.input / job["pk"]).rglob("*.mha"))

    def write_jobs(self, key="interface"):
        (self.input / "predictions.json").write_text(json.dumps(self.jobs).replace('"interface"', f'"{key}"'))

    def metrics(self):
        return strict_json((self.output / "metrics.json").read_text())


@pytest.fixture
def submission(tmp_path):
    return Submission(tmp_path)


def test_the_entry_point_writes_metrics_and_nothing_on_stderr(submission):
    options = ["--input", submission.input, "--output", submission.output, "--truth", submission.truth]
    command = [sys.executable, "-m", "petseg.challenge.evaluation", *options]
    environment = os.environ | {"PETSEG_EDITION": "II", "PETSEG_MISSING_AS_EMPTY": ""}
    ended = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (ended.returncode, ended.stderr) == (0, "")
    metrics = submission.metrics()
    assert [(case["case"], case["dsc"], case["fnv_ml"]) for case in metrics["results"]] == [
        ("healthy", None, 0),
        ("sick", 2 / 3, 0),
    ]
    assert [metrics["aggregates"][name] for name in ("dsc", "fpv_ml", "fnv_ml")] == [2 / 3, 1.5, 0]


def test_sockets_and_subsets_are_understood(submission):
    submission.write_jobs("socket")
    table(submission.truth / "subsets.csv", "case,subset", "sick,fdg", "healthy,psma")
    evaluate_submission(*submission.folders)
    subsets = submission.metrics()["aggregates"]["subsets"]
    assert (subsets["fdg"]["fpv_ml"], subsets["psma"]["fpv_ml"], subsets["psma"]["dsc"]) == (0, 3, None)


def test_a_failed_job_fails_the_submission_or_counts_as_empty(submission):
    submission.jobs[0] |= {"outputs": [], "status": "Failed"}
    submission.write_jobs()
    with pytest.raises(InputError, match="no prediction: sick"):
        evaluate_submission(*submission.folders)
    assert not submission.output.exists()
    evaluate_submission(*submission.folders, missing_as_empty=True)
    assert submission.metrics()["aggregates"]["fnv_ml"] == 8


def test_a_job_without_a_truth_is_refused(submission):
    (submission.truth / "sick.nii.gz").unlink()
    with pytest.raises(InputError, match=submission.jobs[0]["pk"]):
        evaluate_submission(*submission.folders)


def test_a_job_with_two_masks_is_refused(submission):
    save(mask(), submission.mask_of(submission.jobs[0]).with_name("second.mha"))
    with pytest.raises(InputError, match="one mask"):
        evaluate_submission(*submission.folders)


@pytest.mark.parametrize("text", ["", "{}", '[{"pk": "a"}]'])
def test_a_broken_list_of_jobs_is_refused(submission, text):
    (submission.input / "predictions.json").write_text(text)
    with pytest.raises(InputError, match=r"predictions\.json"):
        evaluate_submission(*submission.folders)
