"""The networks' own kernels against their references, on each instruction set."""

import pytest
import torch
import torch.nn.functional as F

from fastps.stereo import pooling
from fastps.stereo.networks.layer import Layer, Mlp
from fastps.stereo.networks.observations import observe, summarize
from fastps.stereo.networks.rows import Logarithm, as_rows
from fastps.stereo.pooling import reference
from fastps.stereo.precision import fastest_precision


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_lights(count, pixels, near):
    lights = F.normalize(torch.randn(2, count, 3, pixels) + torch.tensor([[0], [0], [2.0]]), dim=2)
    return lights if near else lights[..., 0]


def pooling_inputs(lights, pixels, near):
    return [
        torch.rand(2, lights, pixels) * 3,
        torch.randn(2, lights, pixels) * 0.3,
        random_lights(lights, pixels, near),
        F.normalize(torch.randn(2, 3, pixels), dim=1),
        torch.randn(2, pixels, pooling.WIDTH),
        torch.randn(pooling.WIDTH, pooling.FEATURES) * 0.3,
        torch.randn(pooling.WIDTH, pooling.WIDTH) * 0.2,
        torch.randn(pooling.WIDTH),
    ]


def pooled_exactly(inputs):
    return reference.pool(reference.encode(*(tensor.double() for tensor in inputs))).float()


@pytest.mark.parametrize(
    ("lights", "pixels", "near"), [(3, 1, False), (7, 77, False), (40, 33, False), (4, 77, True)]
)
def test_pooling_and_its_gradients(backend, lights, pixels, near):
    inputs = [tensor.to(backend) for tensor in pooling_inputs(lights, pixels, near)]
    learned = [tensor.requires_grad_() for tensor in inputs[4:]]
    results = pooling.pool_observations(*inputs), pooled_exactly(inputs)
    upstream = torch.randn_like(results[0])
    found, expected = ([result, *torch.autograd.grad(result, learned, upstream)] for result in results)
    # A GPU multiplies in TF32, which now and then tips a rectifier or a maximum the other way.
    tolerances = [3e-3, *[0.1] * 4] if backend == "cuda" else [1e-5] * 5
    for one, other, tolerance in zip(found, expected, tolerances, strict=True):
        assert (one - other).norm() < tolerance * other.norm()


@pytest.mark.parametrize("near", [False, True])
def test_pooling_in_bfloat16(instruction_set, near):
    inputs = pooling_inputs(7, 77, near)
    inputs[4] = inputs[4].bfloat16()
    expected = pooled_exactly(inputs)
    assert (pooling.pool_observations(*inputs) - expected).norm() < 5e-3 * expected.norm()


@pytest.mark.parametrize("near", [False, True])
def test_pooling_over_the_pixels_too(instruction_set, near):
    inputs, weights = pooling_inputs(5, 150, near), torch.rand(2, 1, 150) / 150
    found = pooling.pool_both_ways(weights, *inputs)
    expected = pooling.pool_both_ways(weights.requires_grad_(), *inputs)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("lights", "pixels", "near"), [(3, 1, False), (11, 203, False), (5, 99, True)])
def test_observing(instruction_set, channels, lights, pixels, near):
    images = torch.rand(2, lights, channels, pixels) ** 3 - 0.001
    images[0, :, :, 0] = 0
    arguments = images, torch.rand(2, lights) + 0.5, random_lights(lights, pixels, near)
    seen = observe(*arguments)
    grey, tint, summary = summarize(*arguments)
    torch.testing.assert_close(
        (seen.grey, seen.tint, seen.scale), (grey, tint, summary[:, :1]), atol=1e-4, rtol=1e-4
    )
    with_gradients = observe(images.clone().requires_grad_(), *arguments[1:])
    torch.testing.assert_close(
        seen.traits(seen.normals), with_gradients.traits(with_gradients.normals), atol=2e-3, rtol=0
    )


@pytest.mark.parametrize("reduced", [False, True], ids=["float32", "fastest"])
@pytest.mark.parametrize(
    ("sources", "outputs", "size", "add"),
    [
        ([6], 96, 1, (2, 1, 1)),
        ([32, 2], 3, 1, None),
        ([16], 64, 1, (2, 3, 7)),
        ([8, 4, 6], 80, 3, (2, 6, 14)),
        ([10], 17, 3, None),
        ([2, 1100, 4, 2], 3, 1, None),
        ([12, 4], 32, 2, None),
    ],
)
def test_layer(instruction_set, reduced, sources, outputs, size, add):
    layer = Layer(sum(sources), outputs, size, relu=outputs > 3).requires_grad_(False)
    images = [torch.randn(2, 6, 14, channels) for channels in sources]
    addend = add and torch.randn(*add, outputs)
    layer(*images)  # packs weights that are about to change
    layer.bias.normal_()
    layer.weight.neg_()
    with fastest_precision(torch.device("cpu")) if reduced else torch.no_grad():
        found = layer(*images, add=addend)
    expected = layer.reference(*images, add=addend)
    torch.testing.assert_close(found.float(), expected, atol=0.06 if reduced else 1e-5, rtol=0)


@pytest.mark.parametrize("reduced", [False, True], ids=["float32", "fastest"])
@pytest.mark.parametrize(("hidden", "outputs"), [(16, 1), (128, 96)])
def test_two_layers_at_once(instruction_set, reduced, hidden, outputs):
    mlp, sources = Mlp(14, hidden, outputs), [torch.randn(2, 77, channels) for channels in (8, 6)]
    addend = torch.randn(2, 77, outputs) if outputs > 1 else None
    for layer in (mlp.hidden, mlp.output):
        torch.nn.init.normal_(layer.bias)
    with torch.no_grad(), fastest_precision(torch.device("cpu")) if reduced else torch.no_grad():
        found = mlp(*sources, add=addend)
    torch.testing.assert_close(
        found.float(), mlp(*sources, add=addend), atol=0.06 if reduced else 1e-5, rtol=0
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("curve", [None, Logarithm(0.6, 0.03, -1)])
@pytest.mark.parametrize("shape", [(2, 3, 1), (2, 37, 150)])
def test_planes_become_rows(instruction_set, dtype, curve, shape):
    planes = (4 * torch.randn(shape)).exp()
    found = as_rows(planes, dtype, curve)
    torch.testing.assert_close(found, as_rows(planes.requires_grad_(), dtype, curve))
