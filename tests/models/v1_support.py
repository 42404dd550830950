"""nnU-Net v1 results folders, planned, saved and run by the nnunet package itself."""

import json
import os
import pickle
import sys
import warnings
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from unittest import mock

import numpy as np
import pytest
import SimpleITK as sitk
from models.models_support import seed_weights, write_scan

FORK = "nnUNetTrainerV2_Forked"


@contextmanager
def _running_v1():
    """v1 wants MedPy (only to evaluate) and the torch.load of old. Threads stand in for its processes."""
    sys.modules.setdefault("medpy", mock.Mock())
    with (
        warnings.catch_warnings(action="ignore"),
        mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"),
    ):
        pytest.importorskip("nnunet", reason="needs nnU-Net v1: pip install --no-deps nnunet==1.7.1")
        with (
            mock.patch("nnunet.experiment_planning.DatasetAnalyzer.Pool", ThreadPool),
            mock.patch("nnunet.inference.predict.Pool", ThreadPool),
            mock.patch("nnunet.inference.predict.preprocess_multithreaded", _preprocess),
            mock.patch(f"nnunet.training.network_training.network_trainer.{FORK}", _fork(), create=True),
        ):
            yield


def _preprocess(trainer, cases, outputs, *_):
    for case, output in zip(cases, outputs, strict=True):
        data, _, properties = trainer.preprocess_patient(case)
        yield output, (data, properties)


def _fork():
    from nnunet.training.network_training.nnUNetTrainerV2 import nnUNetTrainerV2

    class Overruling(nnUNetTrainerV2):
        """Like Ye et al.'s trainer, it sets another depth, width and patch than the plans."""

        def load_plans_file(self):
            super().load_plans_file()
            self.plans["plans_per_stage"][0]["patch_size"] = np.array([20, 20, 20])

        def initialize_network(self):
            self.base_num_features, self.conv_per_stage = 6, 3
            self.net_conv_kernel_sizes = self.net_conv_kernel_sizes[:2]
            self.net_num_pool_op_kernel_sizes = self.net_num_pool_op_kernel_sizes[:1]
            super().initialize_network()

    Overruling.__name__ = FORK
    return Overruling


def v1_plans(work):
    """What v1's planner makes of one scan with PET first, shrunk to a small network."""
    pet, ct = write_scan(work)
    sitk.WriteImage(sitk.ReadImage(pet) > 2, work / "label.nii.gz")
    dataset = {"modality": {"0": "PET", "1": "CT"}, "labels": {"0": "background", "1": "tumor"}}
    (work / "dataset.json").write_text(json.dumps(dataset))
    with _running_v1():
        from nnunet.experiment_planning.DatasetAnalyzer import DatasetAnalyzer
        from nnunet.experiment_planning.experiment_planner_baseline_3DUNet_v21 import ExperimentPlanner3D_v21
        from nnunet.preprocessing.cropping import ImageCropper

        ImageCropper(1, str(work)).load_crop_save([str(pet), str(ct), str(work / "label.nii.gz")], "case")
        DatasetAnalyzer(str(work), num_processes=1).analyze_dataset()
        planner = ExperimentPlanner3D_v21(str(work), str(work))
        planner.plan_experiment()
    planner.plans["base_num_features"] = 4
    planner.plans["plans_per_stage"][0].update(
        patch_size=np.array([16, 24, 16]),
        current_spacing=np.array([4.0, 3.0, 3.0]),
        pool_op_kernel_sizes=[[2, 2, 2]] * 2,
        conv_kernel_sizes=[[3, 3, 3]] * 3,
    )
    return planner.plans


def write_v1_results(folder, plans, trainer="nnUNetTrainerV2", folds=(0,), stage=0):
    folder.mkdir(parents=True)
    (folder / "plans.pkl").write_bytes(pickle.dumps(plans))
    with _running_v1():
        import nnunet.training.network_training as trainers
        from nnunet.training.model_restore import recursive_find_python_class

        kind = recursive_find_python_class(trainers.__path__, trainer, trainers.__name__)
        for seed, fold in enumerate(folds):
            training = kind(str(folder / "plans.pkl"), fold, str(folder), str(folder), True, stage)
            training.initialize(training=False)
            seed_weights(training.network, training.network.seg_outputs[-1], seed)
            training.all_tr_losses = [np.float32(0.5)]
            training.save_checkpoint(f"{training.output_folder}/model_final_checkpoint.model")
    return folder


def nnunet_v1_labels(folder, images, folds=None, mirror=True):
    output = images[0].with_name("nnunet.nii.gz")
    with _running_v1():
        from nnunet.inference.predict import predict_cases

        case = list(map(str, images))
        predict_cases(str(folder), [case], [str(output)], folds, False, 1, 1, None, mirror, False)
    return sitk.GetArrayFromImage(sitk.ReadImage(output))
