from dataclasses import replace

import numpy as np
import pytest
import torch

from fastps.errors import InputError
from fastps.io.writers.encoding import write_image
from fastps.synth.intrinsic import layouts
from fastps.synth.intrinsic.assets import Assets
from fastps.synth.intrinsic.camera import photograph, reframe
from fastps.synth.intrinsic.lighting import illuminate
from fastps.synth.intrinsic.materials import finish
from fastps.synth.intrinsic.planes import mean_inside
from fastps.synth.intrinsic.scenes import SceneGenerator
from fastps.synth.intrinsic.surfaces import visible_surfaces
from fastps.synth.random import Random


@pytest.fixture(scope="module")
def generator():
    return SceneGenerator(Random(0), variety=4)


@pytest.mark.parametrize("kind", ["objects", "rooms"])
def test_the_truth_is_consistent_before_and_after_the_camera(kind, device):
    random = Random(1, device)
    clean = getattr(SceneGenerator(random, variety=2), kind)(random, 4, 48)
    assert clean.mask.all() if kind == "rooms" else 0.1 < clean.mask.mean() < 0.8
    assert clean.reflectance.max() <= 1.001
    photo = photograph(random, clean)
    for scenes in (clean, photo):
        assert scenes.layers().isfinite().all()
        assert scenes.image.min() >= 0
        assert not (scenes.layers() * (1 - scenes.mask)).any()
        torch.testing.assert_close(scenes.normals.norm(dim=1, keepdim=True), scenes.mask)
        assert mean_inside(scenes.shading, scenes.mask).mean(1).flatten().tolist() == pytest.approx(
            [1] * 4, 1e-4
        )
        assert mean_inside(scenes.normals, scenes.mask)[:, 2].mean() > 0.3


def test_a_seed_decides_the_scenes(generator):
    first, again, other = (generator.rooms(Random(seed), 1, 32).layers() for seed in (3, 3, 4))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other, atol=0.1)


@pytest.mark.parametrize("seed", range(4))  # two of which mirror
def test_normals_point_out_of_the_outline_with_x_right_and_y_up(generator, seed):
    scenes = reframe(Random(seed), generator.objects(Random(5), 4, 48).layers(), 48)
    down, right = torch.gradient(scenes.mask[:, 0], dim=(1, 2))
    assert (scenes.normals[:, 0] * -right).sum() > 0.15 * right.abs().sum()
    assert (scenes.normals[:, 1] * down).sum() > 0.15 * down.abs().sum()


def test_furniture_casts_shadows_in_coloured_light(generator):
    layout = layouts.rooms(Random(2), generator.shapes, 6)
    surfaces = visible_surfaces(Random(2), layout, 64)
    painted = finish(Random(2), surfaces, None, indoors=True)
    shadowed, bare = (
        illuminate(Random(2), replace(layout, casts_shadow=casts), surfaces, painted, None)
        for casts in (layout.casts_shadow, torch.zeros_like(layout.casts_shadow))
    )
    assert (shadowed <= bare + 1e-3).all()
    assert 0.02 < (shadowed < 0.7 * bare).float().mean() < 0.6
    assert (shadowed[:, 0] / shadowed[:, 2]).log().std() > 0.05


def test_each_folder_of_assets_changes_the_scenes(tmp_path):
    imagecodecs = pytest.importorskip("imagecodecs")
    write_image(
        tmp_path / "noise.png", np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    )
    (tmp_path / "skies").mkdir()
    (tmp_path / "skies/sky.hdr").write_bytes(imagecodecs.rgbe_encode(np.ones((8, 16, 3), np.float32)))
    (tmp_path / "pyramid.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    )

    def render(**folders):
        return SceneGenerator(Random(0), Assets.load(**folders), variety=1).rooms(Random(1), 2, 24)

    plain = render()
    assert not torch.allclose(render(textures=tmp_path).reflectance, plain.reflectance, atol=0.01)
    assert not torch.allclose(render(environments=tmp_path / "skies").shading, plain.shading, atol=0.01)
    assert not torch.allclose(render(meshes=tmp_path).normals, plain.normals, atol=0.01)


def test_a_folder_without_assets_is_named(tmp_path):
    with pytest.raises(InputError, match=r"holds no \.obj file"):
        Assets.load(meshes=tmp_path)
