"""petseg beside nnU-Net's predictor: whole command against whole command, on a 400 x 400 x 300 case.

python benchmarks/speed.py exact|default|ye|bundled|budget|total-body WORK_FOLDER [--device cuda]
"""

import argparse
import json
import shutil
from itertools import product
from pathlib import Path

from timing import PETSEG, Timing, challenge_case, phantom_case, run, whole_body_case

import petseg
from petseg.io.images import read_image
from petseg.models.store import find_model

NNUNET = [PETSEG[0], Path(__file__).with_name("nnunet_command.py")]
SHALLOW, VANILLA = (16, 32, 64, 128), (32, 64, 128, 256, 512)


def exact(work: Path, device: str) -> None:
    """The same arithmetic: seeded weights, one fold, no mirroring."""
    from quick_models import seeded

    for name, features, spacing_mm in [("1.4 M", SHALLOW, 3.0), ("22.6 M", VANILLA, 5.0)]:
        model = seeded(work / name, features, spacing_mm, window=96)
        ours = _petseg(work, "ours", "--model", model, "--device", device, "--exact", "--no-mirror")
        theirs = _nnunet(work, model, "--device", device, "--no-mirror")
        equal = (read_image(work / "ours.nii.gz").array == read_image(work / "theirs.nii.gz").array).mean()
        _row(f"{name} at {spacing_mm:g} mm, {equal:.4%} of voxels equal", theirs, ours)
        quicker = _nnunet(
            work, _with_torch_resampling(model), "--device", device, "--no-mirror", "--windows", 5
        )
        _row("  its torch resampling, 5 windows timed", quicker, ours)


def default(work: Path, device: str) -> None:
    """The same trained weights. On the CPU, nnU-Net's mirrored runs are timed on a few of their windows."""
    from quick_models import trained

    model = trained("quick", work)
    for folds, mirror in [("0,1,2,3,4", "--mirror"), ("0", "--mirror"), ("0", "--no-mirror")]:
        options = ["--folds", folds, mirror, "--device", device]
        sampled = ["--windows", 3] if mirror == "--mirror" and device == "cpu" else []
        theirs = _nnunet(work, model, *options, *sampled)  # its time does not depend on what the scan holds
        for case in (phantom_case, challenge_case):
            ours = _petseg(work, "ours", "--model", model, *options, case=case)
            _row(f"folds {folds} {mirror}, {case.__name__}", theirs, ours)
        if not sampled:
            _agreement(work, "theirs")


def ye(work: Path, device: str) -> None:
    """For a GPU. Seeded weights doubt everything, so this is the most that Ye's five folds can take."""
    from quick_models import seeded

    model = seeded(work / "ye", VANILLA, 1.5, window=192, folds=5)
    find_model(model)  # converted ahead, as in a challenge image
    options = ["--folds", "0,1,2,3,4", "--no-mirror", "--device", device]
    ours, all_windows = (
        _petseg(work, name, "--model", model, *options, *more)
        for name, more in [("default", []), ("ours", ["--exact"])]
    )
    print(f"default {ours.seconds:.1f} s, --exact {all_windows.seconds:.1f} s", flush=True)
    theirs = _nnunet(work, model, *options)
    _row("default", theirs, ours)
    _row("--exact", theirs, all_windows)
    _agreement(work, "theirs")


def bundled(work: Path, device: str) -> None:
    _petseg(work, "ours", "--device", device)  # so that the first timing does not pay for a cold disk
    for case, mirror in product((challenge_case, whole_body_case, phantom_case), ("--no-mirror", "--mirror")):
        options = ["--device", device, mirror]
        ours = _petseg(work, "ours", *options, case=case)
        _row(f"{case.__name__} {mirror}", _petseg(work, "exact", "--exact", *options, case=case), ours)
        _agreement(work, "exact")


def budget(work: Path, device: str) -> None:
    from quick_models import trained

    options = ["--model", trained("quick", work), "--no-mirror", "--device", device]
    free = _petseg(work, "free", *options).seconds
    for share in (0.5, 0.25):
        taken = _petseg(work, "ours", *options, "--time-budget", share * free).seconds
        print(f"{share} of {free:.1f} s: {taken:.1f} s, {taken / (share * free):.0%} of the budget")
        _agreement(work, "free")


def total_body(work: Path, device: str) -> None:
    from quick_models import trained

    pet, ct = challenge_case(work, (1212, 440, 440), (1.65, 1.65, 1.65))
    for model in (["petseg"], [trained("quick", work), "--folds", "0", "--no-mirror"]):
        command = [
            *PETSEG,
            "segment",
            "--pet",
            pet,
            "--ct",
            ct,
            "-o",
            work / "ours.nii.gz",
            "--device",
            device,
        ]
        timing = run([*command, "--model", *model])
        print(f"2 m at 1.65 mm, {Path(model[0]).name}: {timing.seconds:.1f} s, {timing.peak_mb:.0f} MB")


def _petseg(work: Path, output: str, *options: object, case=challenge_case) -> Timing:
    pet, ct = case(work)
    images = ["--pet", pet, *(["--ct", ct] if ct else [])]
    return run([*PETSEG, "segment", *images, "-o", work / f"{output}.nii.gz", *options])


def _nnunet(work: Path, model: Path, *options: object) -> Timing:
    pet, ct = challenge_case(work)
    timing = run([*NNUNET, model, ct, pet, work / "theirs", *options])
    return Timing(timing.seconds + float(timing.lines[-1]), timing.peak_mb, timing.lines)


def _with_torch_resampling(model: Path) -> Path:
    copy = shutil.copytree(model, model.with_name(f"{model.name} torch"), dirs_exist_ok=True)
    plans = json.loads((copy / "plans.json").read_text())
    for what in ("data", "seg", "probabilities"):
        plans["configurations"]["3d_fullres"] |= {
            f"resampling_fn_{what}": "resample_torch_fornnunet",
            f"resampling_fn_{what}_kwargs": {"is_seg": what == "seg", "force_separate_z": False},
        }
    (copy / "plans.json").write_text(json.dumps(plans))
    return copy


def _row(label: str, theirs: Timing, ours: Timing) -> None:
    print(
        f"{label}: {theirs.seconds:.1f} s / {ours.seconds:.1f} s = {theirs.seconds / ours.seconds:.2f}x; "
        f"{ours.peak_mb:.0f} MB / {theirs.peak_mb:.0f} MB = {ours.peak_mb / theirs.peak_mb:.2f}",
        flush=True,
    )


def _agreement(work: Path, reference: str) -> None:
    scores = petseg.evaluate(work / "ours.nii.gz", work / f"{reference}.nii.gz")
    print(
        f"  against that mask: DSC {scores.dsc}, {scores.fnv_ml} ml lost, {scores.fpv_ml} ml added",
        flush=True,
    )


if __name__ == "__main__":
    benchmarks = {
        "exact": exact,
        "default": default,
        "ye": ye,
        "bundled": bundled,
        "budget": budget,
        "total-body": total_body,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("work", type=Path)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    benchmarks[arguments.benchmark](arguments.work, arguments.device)
