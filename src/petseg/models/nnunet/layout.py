"""The name and shape of every weight of a U-Net, as dynamic-network-architectures has them."""

from collections.abc import Iterator

from petseg.grid import Shape
from petseg.networks.specs import UNetSpec

_ONES = (1, 1, 1)
_NORM_WEIGHTS = {"instance": ("weight", "bias"), "batch": ("weight", "bias", "running_mean", "running_var")}

Shapes = Iterator[tuple[str, Shape]]


def weight_shapes(spec: UNetSpec, channels: int, logits: int) -> dict[str, Shape]:
    encoder = _residual_encoder if spec.residual else _plain_encoder
    head = f"decoder.seg_layers.{len(spec.decoder_blocks) - 1}"
    output = {f"{head}.weight": (logits, spec.features[0], *_ONES), f"{head}.bias": (logits,)}
    return dict(encoder(spec, channels)) | dict(_decoder(spec)) | output


def _plain_encoder(spec: UNetSpec, inputs: int) -> Shapes:
    for stage, (width, kernel) in enumerate(zip(spec.features, spec.kernels, strict=True)):
        for block in range(spec.encoder_blocks[stage]):
            yield from _unit(spec, f"encoder.stages.{stage}.0.convs.{block}", (width, inputs, *kernel))
            inputs = width


def _residual_encoder(spec: UNetSpec, channels: int) -> Shapes:
    inputs = spec.features[0]
    yield from _unit(spec, "encoder.stem.convs.0", (inputs, channels, *spec.kernels[0]))
    for stage, (width, kernel) in enumerate(zip(spec.features, spec.kernels, strict=True)):
        for block in range(spec.encoder_blocks[stage]):
            name = f"encoder.stages.{stage}.blocks.{block}"
            yield from _unit(spec, f"{name}.conv1", (width, inputs, *kernel))
            yield from _unit(spec, f"{name}.conv2", (width, width, *kernel))
            if inputs != width:
                after_pooling = int(spec.strides[stage] != _ONES)
                yield from _unit(spec, f"{name}.skip.{after_pooling}", (width, inputs, *_ONES), bias=False)
            inputs = width


def _decoder(spec: UNetSpec) -> Shapes:
    for stage, blocks in enumerate(spec.decoder_blocks):
        coarse, fine = -1 - stage, -2 - stage
        width, upsampling = spec.features[fine], f"decoder.transpconvs.{stage}"
        yield f"{upsampling}.weight", (spec.features[coarse], width, *spec.strides[coarse])
        if spec.upsampling_bias:
            yield f"{upsampling}.bias", (width,)
        for block in range(blocks):
            filters = (width, width if block else 2 * width, *spec.kernels[fine])
            yield from _unit(spec, f"decoder.stages.{stage}.convs.{block}", filters)


def _unit(spec: UNetSpec, name: str, filters: Shape, *, bias: bool = True) -> Shapes:
    yield f"{name}.conv.weight", filters
    if bias:
        yield f"{name}.conv.bias", filters[:1]
    for weight in _NORM_WEIGHTS[spec.norm]:
        yield f"{name}.norm.{weight}", filters[:1]
