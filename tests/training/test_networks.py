import pytest
import torch

from petseg.errors import InputError
from petseg.networks.build import build_network
from petseg.networks.specs import CoSegSpec, UnetrSpec
from petseg.training.recipe import read_recipe


def parameters_of(recipe, channels, logits):
    with torch.device("meta"):
        network = build_network(read_recipe(recipe).network, channels, logits)
    return sum(parameter.numel() for parameter in network.parameters())


def test_the_full_size_networks_are_as_large_as_the_papers_say():
    assert round(parameters_of("vanilla", 2, 2) / 1e6, 1) == 22.6
    assert round(parameters_of("shallow", 2, 2) / 1e6, 1) == 1.4
    assert parameters_of("coseg", 2, 4) == 73_301_828


def test_each_of_cosegs_masks_depends_on_both_images():
    network = build_network(CoSegSpec(features=(2, 4, 4)), 2, 4)
    images = torch.randn(2, 2, 8, 8, 8, generator=torch.manual_seed(0), requires_grad=True)
    for logit in (1, 3):
        [gradient] = torch.autograd.grad(network(images)[:, logit].square().sum(), images)
        assert gradient.abs().amax((0, 2, 3, 4)).all()


def test_a_unetr_refuses_a_window_of_another_size():
    network = build_network(UnetrSpec(window=(32, 16, 16), features=2, hidden=4, mlp=4, heads=1), 2, 2)
    with pytest.raises(InputError, match="takes only windows of"):
        network(torch.zeros(1, 2, 32, 32, 32))
