import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest
from cohort.cohort_support import (
    LARGE_ML,
    SMALL,
    SMALL_ML,
    cohort_rows,
    mask_of,
    table,
    tmtv_ml,
    voxel,
    write_cases,
)

from petseg.io.images import write_image


class Killed(BaseException):
    """Nothing that tidies up after an error catches this."""


@pytest.mark.parametrize("edited", [False, True])
def test_an_end_between_any_two_steps_of_replacing_a_result_is_mended(
    segment, out, tmp_path, monkeypatch, edited
):
    segment("--case", "a")
    if edited:
        write_image(mask_of(out, "a").turned_to("RAS"), out / "a/mask.nii.gz")
    before = shutil.copytree(out, tmp_path / "before")
    command = ("--case", "a", "--step", "1", "--remove", voxel(SMALL))
    for last in count():
        shutil.rmtree(out)
        shutil.copytree(before, out)
        with monkeypatch.context() as patch:
            end_after(patch, last, out / "a")
            try:
                segment(*command)
                break
            except Killed:
                pass
        assert (out / "a/mask.nii.gz").exists() or not edited
        segment("--case", "a", "--step", "1")
        expected_ml = LARGE_ML if (out / "a/clicks.json").exists() else LARGE_ML + SMALL_ML
        assert tmtv_ml(out, "a") == mask_of(out, "a").array.sum() / 8 == expected_ml
        assert sum(float(row["volume_ml"]) for row in table(out / "a/lesions.csv")) == expected_ml
        assert ("edited" in cohort_rows(out)["a"]["corrections"]) == edited
    assert last >= 9


def end_after(patch, last, folder):
    steps = count()

    def deadly(original):
        def step(path, *target, **options):
            if (target[0] if target else path).parent == folder and next(steps) == last:
                raise Killed
            return original(path, *target, **options)

        return step

    patch.setattr(Path, "unlink", deadly(Path.unlink))
    patch.setattr(Path, "replace", deadly(Path.replace))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_leaves_whole_cases_and_the_next_does_the_rest(segment, scans, out, model, ending):
    write_cases(scans, "abcdefghijkl")
    command = [sys.executable, "-m", "petseg", "segment", scans, "-o", out, "--model", model]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as process:
        while process.poll() is None and not any(out.glob("?/mask.nii.gz")):
            time.sleep(0.002)
        process.send_signal(ending)
        assert "Traceback" not in process.stderr.read()
    whole = list(out.glob("?"))
    assert 0 < len(whole) < 12
    assert f"{12 - len(whole)} done, {len(whole)} up to date" in segment().out
    assert not (out / ".drafts").exists()


def hear_ctrl_c():
    """A job in a shell's background inherits deafness to it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
