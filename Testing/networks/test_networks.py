import pytest
import torch

from ConformalSegLib.networks import NETWORKS, load_network, weights_of
from ConformalSegLib.networks.learned_groups import GROUPS, LearnedGroups, PrunedGroups


def layers(network, kind):
    return [layer for layer in network.modules() if isinstance(layer, kind)]


@pytest.mark.parametrize(
    ("name", "classes", "millions"),
    [("unet", 2, 17), ("small-unet", 2, 1.9), ("fast-scnn", 2, 1.1), ("condenseunet", 4, 0.34)],
)
def test_parameter_counts_are_the_papers(name, classes, millions):
    network = NETWORKS[name](classes)
    network.export()
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(millions * 1e6, rel=0.1)


@pytest.mark.parametrize("name", NETWORKS)
def test_only_the_decoder_is_random_and_every_weight_learns(name):
    network = NETWORKS[name](3).train()
    slices = torch.rand(2, 3, 2 * network.stride, 3 * network.stride)
    torch.testing.assert_close(network.encode(slices), network.encode(slices))
    logits = network(slices, samples=2)
    assert logits.shape == (2, 2, 3, *slices.shape[2:]) and not torch.allclose(*logits)
    logits.sum().backward()
    assert all(weight.grad is not None for weight in network.parameters())


def test_each_group_drops_its_weakest_quarter_at_a_sixth_a_third_and_a_half():
    torch.manual_seed(0)
    layer = LearnedGroups(32, 8)
    for done, kept in ((0.16, 32), (1 / 6, 24), (0.33, 24), (1 / 3, 16), (0.49, 16), (0.5, 8), (0.99, 8)):
        with torch.no_grad():
            layer.weight.normal_()  # even if it has grown since, what was dropped stays dropped
        before = layer.kept.bool()
        layer.condense(done)
        after = layer.kept.bool()
        assert after.sum(1).tolist() == [kept] * GROUPS and not (after & ~before).any()
        for group in range(GROUPS):
            strength = layer.weight[group::GROUPS].abs().sum(0).flatten()
            assert (strength[before[group] & ~after[group]] < strength[after[group]].min()).all()


def test_the_group_lasso_runs_until_the_last_stage():
    network = NETWORKS["condenseunet"](2)
    layer = layers(network, LearnedGroups)[0]
    assert layer.lasso().item() == pytest.approx(
        sum(layer.weight[g::GROUPS].norm(dim=0).sum().item() for g in range(4))
    )
    assert network.regularise(0.0) > network.regularise(0.4) > network.regularise(0.5) == 0


def test_the_pruned_condenseunet_gives_the_masked_ones_output_with_a_quarter_of_the_weights():
    torch.manual_seed(0)
    network, slices = NETWORKS["condenseunet"](4), torch.rand(2, 3, 32, 48)
    for done in (0.2, 0.4, 0.6):
        network.regularise(done)
        network(slices)
    network.half().float().eval()
    masked, learned = network(slices), sum(layer.weight.numel() for layer in layers(network, LearnedGroups))
    pruned = load_network("condenseunet", 4, weights_of(network)).eval()
    torch.testing.assert_close(pruned(slices), masked, atol=1e-5, rtol=1e-4)
    assert 4 * sum(layer.weight.numel() for layer in layers(pruned, PrunedGroups)) == learned > 0
    assert not layers(pruned, LearnedGroups)
