from itertools import permutations, product

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from petseg import InputError, Volume
from petseg.grid import Grid, bounding_box

ORDERS = ["".join(order) for axes in permutations(["LR", "AP", "SI"]) for order in product(*axes)]


def oblique_volume(degrees=(5, -8, 11)):
    directions = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()[::-1]
    grid = Grid.from_steps((4, 5, 6), directions * [[3], [2], [1.5]], (10, -20, 30))
    return Volume(np.arange(120, dtype=np.float32).reshape(4, 5, 6), grid)


@pytest.mark.parametrize("order", ORDERS)
def test_turning_agrees_with_simpleitk_and_can_be_undone(order):
    volume = oblique_volume()
    turned, expected = volume.turned_to(order), Volume.from_sitk(sitk.DICOMOrient(volume.to_sitk(), order))
    assert turned.grid.voxel_order == order
    assert turned.grid.coincides_with(expected.grid)
    np.testing.assert_array_equal(turned.array, expected.array)
    np.testing.assert_array_equal(turned.aligned_to(volume).array, volume.array)


def test_points_agree_with_simpleitk():
    volume = oblique_volume()
    point = volume.to_sitk().TransformIndexToPhysicalPoint((5, 1, 3))
    np.testing.assert_allclose(volume.grid.to_mm((3, 1, 5)), point)
    np.testing.assert_allclose(volume.grid.to_indices(point), (3, 1, 5))


@given(st.tuples(*[st.integers(1, 30)] * 3))
def test_resizing_keeps_the_outer_edges(shape):
    grid = oblique_volume().grid
    np.testing.assert_allclose(grid.resized(shape).corners_mm(), grid.corners_mm())


def test_resampling_a_part_equals_simpleitk_on_the_whole():
    volume = oblique_volume()
    target = Grid((3, 3, 9), (1, 1, 1.2), tuple(volume.grid.to_mm((1, 1, 1))))
    reference = Volume(np.zeros(target.shape, np.float32), target).to_sitk()
    expected = sitk.GetArrayFromImage(sitk.Resample(volume.to_sitk(), reference, defaultPixelValue=-5))
    assert (expected == -5).any()
    np.testing.assert_allclose(volume.resampled_to(target, outside=-5).array, expected, atol=1e-4)


def test_a_shifted_grid_is_refused_with_both_grids():
    volume = oblique_volume()
    shifted = Volume(
        volume.array, Grid(volume.grid.shape, (3, 2, 1.5), (11, -20, 30), volume.grid.directions)
    )
    with pytest.raises(InputError, match=r"\(11, -20, 30\).*\(10, -20, 30\)"):
        shifted.aligned_to(volume)


@given(st.lists(st.tuples(*[st.integers(0, 6)] * 3), min_size=1, max_size=5))
def test_the_bounding_box_is_tight(voxels):
    mask = np.zeros((7, 7, 7), bool)
    mask[tuple(np.transpose(voxels))] = True
    assert bounding_box(mask) == tuple(map(slice, np.min(voxels, 0), np.max(voxels, 0) + 1))
