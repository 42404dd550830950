import numpy as np
from scipy import ndimage

from petseg.models.card import Card, Channel
from petseg.models.model import Model
from petseg.networks.specs import UNetSpec
from petseg.study import Clicks, Study
from petseg.volume import Volume

SHAPE, SPACING_MM = (40, 48, 56), (3.0, 3.0, 3.0)


def ball(centre, radius_mm):
    """`centre` is (x, y, z), like a click."""
    offsets = np.indices(SHAPE).T - centre[::-1]
    return (np.linalg.norm(offsets * SPACING_MM, axis=-1) <= radius_mm).T


def volume(array):
    return Volume.from_array(array.astype(np.uint8) if array.dtype == bool else array, SPACING_MM)


def study_of(uptake, tumor=(), background=()):
    """Uptake above a background of SUV 0.8, as a scanner would blur it."""
    pet = volume(ndimage.gaussian_filter(0.8 + uptake, 0.8).astype(np.float32))
    return Study(pet, clicks=Clicks(tuple(tumor), tuple(background)))


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def threshold_model(folder, sees_clicks=False):
    """A U-Net, wired by hand, that calls SUV > 5 a lesion; clicks push its logit up or down around them."""
    from petseg.networks.build import build_network, weights_of

    channels = [Channel(source="pet", mean=5.0), Channel(source="ct", optional=True)]
    if sees_clicks:
        channels += [Channel(source=f"{kind}_clicks", blur_voxels=1) for kind in ("tumor", "background")]
    spec = UNetSpec.vanilla(2, 2).model_copy(update={"norm": "batch"})
    weights = weights_of(build_network(spec, len(channels), 2))
    for name, values in weights.items():
        if values.ndim == 5:
            values[:] = 0
            if "encoder.stages.0" in name or "decoder.stages" in name:
                values[0, 0 if values.shape[1] == 2 else 2, 1, 1, 1] = 1  # channel 2 is the skip connection
    weights["encoder.stages.0.0.convs.0.conv.weight"][0, :, 1, 1, 1] = [1, 0, 500, -500][: len(channels)]
    weights["decoder.seg_layers.0.weight"][1, 0] = 1
    card = Card(
        name="threshold",
        channels=channels,
        voxel_order="LPS",
        spacing_mm=SPACING_MM,
        network=spec,
        folds=("0",),
        window=(16, 16, 16),
        step=1,
    )
    return Model.write(folder, card, [weights])
