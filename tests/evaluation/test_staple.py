import numpy as np
import pytest
from evaluation.evaluation_support import ELSEWHERE, LESION, mask

import petseg
from petseg.evaluation.staple import staple
from petseg.volume import Volume


def test_careful_readers_outweigh_careless_ones():
    random = np.random.default_rng(0)
    truth = np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0) < 9
    readers = [truth ^ (random.random(truth.shape) < error) for error in (0.01, 0.01, 0.3, 0.3, 0.3)]
    consensus = staple([Volume.from_array(reader, (1, 1, 1)) for reader in readers])
    assert consensus.sensitivities == pytest.approx((0.99, 0.99, 0.7, 0.7, 0.7), abs=0.03)
    assert (consensus.mask.array != truth).sum() < ((np.sum(readers, axis=0) > 2) != truth).sum() / 3


def test_readers_are_aligned_and_a_lone_finding_is_dropped():
    readers = [mask(LESION), mask(LESION, value=255).turned_to("RAS"), mask(LESION, ELSEWHERE)]
    assert np.array_equal(staple(readers).mask.array, mask(LESION).array)


@pytest.mark.parametrize("agreed", [mask(), mask(LESION), mask(np.s_[:])], ids=["none", "some", "all"])
def test_readers_who_agree_get_their_own_mask(agreed):
    assert np.array_equal(staple([agreed, agreed]).mask.array, agreed.array)


def test_one_reader_is_refused():
    with pytest.raises(petseg.InputError, match="at least two"):
        staple([mask(LESION)])
