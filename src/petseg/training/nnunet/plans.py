"""nnU-Net's plans, written from the recipe: the paper fixes what nnU-Net's planner would choose."""

from typing import Any

from petseg.networks.specs import UNetSpec
from petseg.training.nnunet.recipe import NnUNetRecipe

DATASET_NAME = "Dataset710_PETCT"
CONFIGURATION = "3d_fullres"
DATASET = {
    "channel_names": {"0": "SUV", "1": "CT"},
    "labels": {"background": 0, "tumor": 1},
    "file_ending": ".nii.gz",
}
_RESAMPLING = {"data": (False, 3), "seg": (True, 1), "probabilities": (False, 1)}


def plans_for(recipe: NnUNetRecipe, statistics: dict[str, dict[str, float]]) -> dict[str, Any]:
    configuration = {
        "data_identifier": CONFIGURATION,
        "preprocessor_name": "DefaultPreprocessor",
        "batch_size": recipe.batch_size,
        "batch_dice": True,
        "patch_size": recipe.window,
        "spacing": recipe.spacing_mm,
        "normalization_schemes": ["ZScoreNormalization", "CTNormalization"],
        "use_mask_for_norm": [False, False],
        "architecture": _architecture(UNetSpec.vanilla(*recipe.features)),
    }
    for kind, (is_seg, order) in _RESAMPLING.items():
        arguments = {"is_seg": is_seg, "order": order, "order_z": 0, "force_separate_z": None}
        configuration[f"resampling_fn_{kind}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{kind}_kwargs"] = arguments
    return {
        "dataset_name": DATASET_NAME,
        "plans_name": "petsegPlans",
        "image_reader_writer": "SimpleITKIO",
        "label_manager": "LabelManager",
        "transpose_forward": [0, 1, 2],
        "transpose_backward": [0, 1, 2],
        "configurations": {CONFIGURATION: configuration},
        "foreground_intensity_properties_per_channel": statistics,
    }


def _architecture(unet: UNetSpec) -> dict[str, Any]:
    return {
        "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
        "arch_kwargs": {
            "n_stages": len(unet.features),
            "features_per_stage": unet.features,
            "kernel_sizes": unet.kernels,
            "strides": unet.strides,
            "n_conv_per_stage": unet.encoder_blocks,
            "n_conv_per_stage_decoder": unet.decoder_blocks,
            "conv_op": "torch.nn.Conv3d",
            "conv_bias": True,
            "norm_op": "torch.nn.InstanceNorm3d",
            "norm_op_kwargs": {"eps": 1e-5, "affine": True},
            "nonlin": "torch.nn.LeakyReLU",
            "nonlin_kwargs": {"inplace": True},
        },
        "_kw_requires_import": ["conv_op", "norm_op", "nonlin"],
    }
