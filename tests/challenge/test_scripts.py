import gzip
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import SimpleITK as sitk
from challenge.challenge_support import AUTOMATIC_MASK, HOT, REPOSITORY, lay_out, scan
from interaction.interaction_support import ball
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from petseg.challenge import rehearsal
from petseg.errors import InputError


@pytest.fixture
def script(tmp_path):
    """Run a script in tmp_path, where `docker` only notes its arguments and fails on FAILING_CALL."""
    docker = tmp_path / "bin/docker"
    docker.parent.mkdir()
    docker.write_text('#!/bin/sh\necho "$*" >> calls\necho "output of $1"\n[ "$1" != "$FAILING_CALL" ]\n')
    docker.chmod(0o755)
    path = os.pathsep.join([str(docker.parent), str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(name, *arguments, **settings):
        environment = os.environ | {"PATH": path} | settings
        command = [REPOSITORY / name, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def test_a_local_test_takes_a_case_folder_and_a_model_archive(script, tmp_path, model_folder):
    (tmp_path / "my case").mkdir()
    pet = scan(10 * ball(HOT, 15))
    sitk.WriteImage(pet, tmp_path / "my case/pet.nii.gz")
    sitk.WriteImage(pet > 5, tmp_path / "my case/truth.nii.gz")
    archive = shutil.make_archive(tmp_path / "my model", "gztar", model_folder)
    result = script("test.sh", "--local", "--model", archive, "my case")
    assert (result.returncode, result.stderr) == (0, "")
    assert '"model": "threshold"' in result.stdout
    assert "DSC 1.000" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["nowhere"], "nowhere"), (["--model"], "--model"), (["-x"], "-x"), ([], "--local")],
)
def test_the_test_script_names_a_mistake(script, arguments, named):
    result = script("test.sh", *arguments, FAILING_CALL="info")
    assert (result.returncode, named in result.stderr) == (2, True)


def test_the_container_gets_the_organisers_limits(script, tmp_path):
    lay_out_input = 'case "$*" in *prepare*) for stage; do :; done; mkdir "$stage/input";; esac\n'
    with (tmp_path / "bin/docker").open("a") as docker:
        docker.write(lay_out_input)
    assert script("test.sh").returncode == 0
    (run,) = (call for call in (tmp_path / "calls").read_text().splitlines() if "--pids-limit 256" in call)
    for limit in ("--network none", "--cap-drop ALL", "--shm-size 128m", "--memory 30g", ":/input:ro"):
        assert limit in run


def test_export_builds_the_target_and_saves_it_gzipped(script, tmp_path):
    assert script("export.sh", "evaluator").returncode == 0
    assert "--platform linux/amd64 --target evaluator" in (tmp_path / "calls").read_text()
    assert gzip.decompress((tmp_path / "petseg-evaluator.tar.gz").read_bytes()) == b"output of save\n"


def test_a_failed_export_leaves_no_archive(script, tmp_path):
    assert script("export.sh", FAILING_CALL="save").returncode != 0
    assert not list(tmp_path.glob("petseg-*"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda mask: sitk.Cast(mask, sitk.sitkInt32), "uint8"),
        (lambda mask: mask[1:], "grid"),
        (lambda mask: mask * 0, "DSC below"),
    ],
)
def test_the_check_fails_a_mask_that_would_not_count(tmp_path, spoil, cause):
    truth = sitk.ReadImage(lay_out(tmp_path / "input") / "images/pet/9c.mha") > 5
    sitk.WriteImage(truth, tmp_path / "truth.mha")
    (tmp_path / "output" / AUTOMATIC_MASK).parent.mkdir(parents=True)
    sitk.WriteImage(spoil(truth), tmp_path / "output" / AUTOMATIC_MASK)
    with pytest.raises(InputError, match=cause):
        rehearsal.check(tmp_path, min_dsc=0.6)


def test_the_pins_are_those_of_the_lock_and_meet_every_dependency():
    image, lock = (
        dict(re.findall(r"^(\S+)==(\S+)", (REPOSITORY / name).read_text(), re.MULTILINE))
        for name in ("requirements.txt", "requirements.lock")
    )
    assert image.items() <= lock.items(), "run .ci/lock"
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    for needed in map(Requirement, project["dependencies"]):
        assert image.get(canonicalize_name(needed.name), "0") in needed.specifier, f"{needed}: run .ci/lock"
