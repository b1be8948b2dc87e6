import pytest
import torch

from fastps.intrinsic.network import GLoSH
from fastps.intrinsic.network.glosh import pyramid_sizes
from fastps.ops.sh import sh_shade


def test_paper_has_the_supplements_sizes():
    with torch.device("meta"):
        coarse, *refiners = GLoSH("paper").scales

    def shapes(blocks):
        return [tuple(block.first.conv.weight.shape[1::-1]) for block in blocks]

    assert shapes(coarse.encoder.blocks) == [(64, 128), (128, 256), (256, 248 + 248 + 16)]
    for decoder in coarse.decoders:
        assert shapes(decoder.blocks) == [(248, 256), (256, 128), (128, 64)]
        assert shapes(decoder.skips) == [(256, 256), (128, 128), (64, 64)]
    for refiner in refiners:
        blocks = list(refiner.light.blocks.children())
        assert shapes(blocks) == [(32, 32), (32, 32), (32, 64), (64, 32), (32, 32)]
        assert [block.first.conv.dilation[0] for block in blocks] == [1, 2, 4, 1, 1]
        assert sum(parameter.numel() for parameter in refiner.parameters()) == pytest.approx(
            450_000, rel=0.02
        )


def test_the_scales_are_the_papers_at_256_and_the_coarsest_keeps_its_area():
    assert pyramid_sizes(256, 256) == [(64, 64), (128, 128), (256, 256)]
    assert pyramid_sizes(256, 1024) == [(32, 128), (90, 362), (256, 1024)]
    with pytest.raises(ValueError, match="even"):
        pyramid_sizes(255, 256)


@pytest.mark.parametrize("configuration", ["paper", "compact"])
@torch.no_grad()
def test_every_scale_renders_its_normals_under_its_lights(configuration):
    torch.manual_seed(0)
    estimates = GLoSH(configuration).eval()(torch.rand(1, 3, 40, 56) / 2)
    assert [estimate.normals.shape[2:] for estimate in estimates] == [(10, 14), (20, 28), (40, 56)]
    assert [estimate.local_sh is None for estimate in estimates] == [True, False, False]
    for estimate in estimates:
        torch.testing.assert_close(estimate.normals.norm(dim=1), torch.ones_like(estimate.normals[:, 0]))
        torch.testing.assert_close(
            estimate.sh_shading, sh_shade(estimate.normals, estimate.global_sh, estimate.local_sh)
        )
