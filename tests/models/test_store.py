"""Finding models, and nnU-Net folders given as they are."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from models.models_support import edit_checkpoint, v2_plans

from petseg.errors import InputError
from petseg.models.importing import import_model
from petseg.models.store import find_model

BIAS = "decoder.seg_layers.1.bias"


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_folder_converts_once_and_is_left_untouched(results):
    before = files_in(results.parent)
    model = find_model(results)
    converted = files_in(model.folder)
    assert find_model(results) == model
    assert files_in(model.folder) == converted
    assert files_in(results.parent) == before


def test_converting_imports_neither_torch_nor_nnunet(results):
    script = (
        "import sys; from petseg.models.store import find_model as f; f(sys.argv[1]); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script, results], capture_output=True, text=True, check=True
    )
    assert not {"torch", "nnunetv2"} & set(loaded.stdout.split())


def test_changed_weights_convert_again_even_with_their_old_date(results):
    stale, checkpoint = find_model(results), results / "fold_0/checkpoint_final.pth"
    written = checkpoint.stat()
    edit_checkpoint(checkpoint, lambda content: content["network_weights"][BIAS].fill_(7))
    os.utime(checkpoint, ns=(written.st_atime_ns, written.st_mtime_ns))
    assert np.array_equal(find_model(results).weights("0")[BIAS], [7, 7])
    assert not stale.folder.exists()


def test_a_cache_that_lost_a_file_is_filled_again(results):
    find_model(results).weights_path("0").unlink()
    assert BIAS in find_model(results).weights("0")


def test_a_cache_that_cannot_be_written_still_works(results, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PETSEG_CACHE", str(tmp_path / "file" / "cache"))
    assert BIAS in find_model(results).weights("0")


def test_runs_that_start_together_share_one_conversion(results):
    with ThreadPoolExecutor(3) as pool:
        assert len({model.folder for model in pool.map(find_model, [results] * 3)}) == 1


def test_folds_are_chosen_as_nnunet_chooses(results):
    for fold in ("10", "2", "all", "3"):
        shutil.copytree(results / "fold_0", results / f"fold_{fold}")
    (results / "fold_3/checkpoint_final.pth").rename(results / "fold_3/checkpoint_best.pth")
    assert find_model(results).card.folds == ("0", "2", "10")


def test_an_unfinished_training_gives_its_best_checkpoint(results):
    (results / "fold_0/checkpoint_final.pth").rename(results / "fold_0/checkpoint_best.pth")
    assert "checkpoint_best.pth" in find_model(results).card.description


def test_the_one_model_below_a_folder_is_found_and_two_are_named(results):
    assert find_model(results.parent) == find_model(results)
    shutil.copytree(results, results.with_name("Trainer__Plans__2d"))
    with pytest.raises(InputError, match="Trainer__Plans__2d, Trainer__Plans__3d_fullres"):
        find_model(results.parent)


def test_a_training_run_gives_its_final_model(results):
    final = shutil.copytree(find_model(results).folder, results.with_name("model"))
    assert find_model(results.parent).folder == final


def test_a_name_goes_before_a_folder_unless_it_is_written_as_a_path(results, store, monkeypatch):
    import_model(results, "dataset999")
    monkeypatch.chdir(results.parent.parent)
    assert find_model("Dataset999").folder == store / "dataset999"
    assert find_model("./Dataset999") == find_model(Path("Dataset999")) == find_model(results)


@pytest.mark.parametrize(
    ("model", "fix"),
    [
        ("LesionTracer", "petseg models get lesiontracer"),
        ("nothing", "petseg models list"),
        ("", "petseg models list"),
        ("plans.json", "is a file"),
        ("fold_0", "holds no model"),
    ],
)
def test_what_is_no_model_is_told_what_would_be(results, monkeypatch, model, fix):
    monkeypatch.chdir(results)
    with pytest.raises(InputError, match=fix):
        find_model(model)


def test_a_checkpoint_saved_by_nnunets_own_trainer(tmp_path, results, monkeypatch):
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

    monkeypatch.setenv("nnUNet_results", str(tmp_path / "nnUNet_results"))
    plans, dataset = (
        v2_plans() | {"continue_training": False},
        json.loads((results / "dataset.json").read_text()),
    )
    trainer = nnUNetTrainer(plans, "3d_fullres", 0, dataset, torch.device("cpu"))
    trainer.network = trainer.build_network_architecture(
        trainer.plans_manager, trainer.configuration_manager, 2, 2
    )
    trainer.optimizer, _ = trainer.configure_optimizers()
    trainer.configure_rotation_dummyDA_mirroring_and_inital_patch_size()
    trainer.logger.log("mean_fg_dice", np.float32(0.5), 0)
    trainer.save_checkpoint(str(results / "fold_0/checkpoint_final.pth"))
    model = find_model(results)
    assert (model.card.mirror, model.card.mirror_axes) == (True, (0, 1, 2))
    saved = trainer.network.state_dict()
    assert all(np.array_equal(values, saved[name]) for name, values in model.weights("0").items())
