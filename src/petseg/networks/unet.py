"""The U-Net of Ye et al. and of nnU-Net, from dynamic-network-architectures."""

from dynamic_network_architectures.architectures.unet import PlainConvUNet, ResidualEncoderUNet
from torch import nn

from petseg.networks.specs import UNetSpec


def build_unet(spec: UNetSpec, channels: int, logits: int) -> nn.Module:
    network = (ResidualEncoderUNet if spec.residual else PlainConvUNet)(
        channels,
        len(spec.features),
        spec.features,
        nn.Conv3d,
        spec.kernels,
        spec.strides,
        spec.encoder_blocks,
        logits,
        spec.decoder_blocks,
        conv_bias=True,
        norm_op={"instance": nn.InstanceNorm3d, "batch": nn.BatchNorm3d}[spec.norm],
        norm_op_kwargs={"eps": 1e-5, "affine": True},
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
    )
    network.apply(network.initialize)
    for coarse in range(len(spec.decoder_blocks) - 1):  # the heads of deep supervision never run
        network.decoder.seg_layers[coarse] = nn.Identity()
    if not spec.upsampling_bias:
        for upsampling in network.decoder.transpconvs:
            upsampling.bias = None
    return network
