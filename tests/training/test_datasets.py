import numpy as np
import pytest
import torch

from fastps import InputError
from fastps.io.writers.encoding import quantize, write_image
from fastps.training.datasets import open_dataset

pytest.importorskip("imagecodecs")


def write_cycles(root, matte):
    for shape, kind in (("PRPS/vase", "specular"), ("PRPS_Diffuse/vase", "diffuse")):
        folder = root / shape
        (folder / f"images_{kind}").mkdir(parents=True)
        for index, image in enumerate(matte.images):
            write_image(folder / f"images_{kind}" / f"{index:05d}.tif", quantize(image, np.uint16))
        np.savetxt(folder / "light.txt", matte.lights)
        write_image(folder / "gt_normal.tif", quantize((matte.normals + 1) / 2, np.uint16))
        left = np.arange(matte.mask.shape[1]) < 9
        write_image(folder / "inboundary.png", quantize(matte.mask & ~left))
        write_image(folder / "onboundary.png", quantize(matte.mask & left))


def write_blobby(root, matte):
    folder = root / "Images" / "blob_01" / "gold-paint"
    folder.mkdir(parents=True)
    (root / "train_mtrl.txt").write_text("blob_01/gold-paint\n")
    (root / "val_mtrl.txt").write_text("held/out\n")
    normals = np.where(matte.mask[..., None], quantize((matte.normals + 1) / 2), np.uint8(127))
    write_image(folder.parent / "blob_01_normal.png", normals)
    for index, image in enumerate(matte.images):
        write_image(folder / f"l_{index},0.10.png", quantize(image))
    lines = [f"l_{index},0.10.png {x} {y} {z}" for index, (x, y, z) in enumerate(matte.lights)]
    (folder / "blob_01_gold-paint.txt").write_text("\n".join(lines))


@pytest.fixture(params=[write_cycles, write_blobby])
def dataset(request, matte, tmp_path):
    request.param(tmp_path / "set", matte)
    return open_dataset(tmp_path)


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def assert_matte(images, lights, normals):
    """(K, P) images are one albedo a pixel, times the shading of (K, 3) lights on (3, P) normals."""
    albedo = images / (lights @ normals)
    torch.testing.assert_close(albedo, albedo[:1].expand_as(albedo), atol=0.02, rtol=0)


@pytest.mark.parametrize("size", [8, 40])
def test_images_lights_normals_and_gains_belong_together(dataset, matte, size):
    batch = dataset.sample(12, 4, size, seeded(0))
    assert batch.images.shape == (12, 4, 3, size, size)
    assert batch.dense_images.shape == (12, 6, size, size)
    for index, mask in enumerate(batch.mask):
        assert mask.sum() == matte.mask.sum() if size == 40 else mask.any()
        lights, normals = (
            batch.lights[index] * batch.log_gains[index, :, None].exp(),
            batch.normals[index][:, mask],
        )
        assert_matte(batch.images[index, :, 0][:, mask], lights, normals)
        assert_matte(batch.samples[index, :, 0], lights, batch.sample_normals[index])
        assert_matte(batch.dense_images[index][:, mask], batch.dense_lights[index], normals)


def test_a_batch_depends_on_its_seed_alone(dataset):
    first, other, again = (vars(dataset.sample(3, 4, 8, seeded(seed))) for seed in (1, 2, 1))
    torch.testing.assert_close(first, again, atol=0, rtol=0)
    assert not torch.equal(first["images"], other["images"])


def test_light_counts_are_capped_at_the_scene_s(dataset):
    assert dataset.sample(2, 96, 8, seeded(0)).lights.shape == (2, 6, 3)


def test_an_unknown_layout_is_refused(tmp_path):
    with pytest.raises(InputError, match="neither CyclesPS"):
        open_dataset(tmp_path)


def test_a_missing_frame_is_named(matte, tmp_path):
    write_cycles(tmp_path, matte)
    (tmp_path / "PRPS/vase/images_specular/00003.tif").unlink()
    with pytest.raises(InputError, match=r"light\.txt: has 6 lights, but .* 5 images"):
        open_dataset(tmp_path / "PRPS").sample(1, 4, 8, seeded(0))
