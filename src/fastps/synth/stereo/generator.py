"""Batches of generated captures."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.synth.batch import StereoBatch
from fastps.synth.random import Random
from fastps.synth.stereo import camera, fields, rigs
from fastps.synth.stereo.materials import PALETTE, random_materials
from fastps.synth.stereo.render import SURVEY, Scene, render
from fastps.synth.stereo.shapes import Shape, random_shape, slope_to_normals

SAMPLES = 320
_DETAIL = 64  # period, in pixels, of bumps and texture
_TYPICAL_SIZE = 48


@torch.no_grad()
def generate(
    random: Random, batch: int, lights: int, size: int, dense_lights: int = 0, scattered: bool = False
) -> StereoBatch:
    """Render a square patch of each of `batch` random scenes, under its own rig of `lights` lights.

    `scattered` patches are put together from blocks of 1, 2 or 4 pixels from all over their
    scene. They teach nothing about wide neighbourhoods, but far more about single pixels.
    """
    each = (batch, 1, 1)
    shape = random_shape(random, batch)
    # A near-flat surface hides its gloss, and a network that expected some would flatten the relief.
    plainness = random.uniform(*each) * torch.where(shape.is_near_flat, 0.22, 1.0)
    is_ideal, is_matte = plainness < 0.1, plainness < 0.17
    realism = (~is_ideal).float()
    pixel = random.log_uniform(*each, low=0.16, high=2.0) / max(size, _TYPICAL_SIZE)
    block = 2 ** (random.integers(*each, below=5) - 2).clamp(min=0)
    block = block if scattered else torch.full_like(block, size)
    motley = (block == 1) * random.uniform(*each, low=-0.3, high=0.9)
    scene = furnish(random, shape, _frame(random, shape, size, pixel, block), pixel, is_matte, motley)

    stated = rigs.random_rigs(random, batch, lights)
    extra = rigs.hemisphere(random, batch, dense_lights)
    error = random.normal(batch, lights, 3, std=0.015) * random.uniform(*each) ** 2 * realism
    radiance = render(random, scene, torch.cat([F.normalize(stated + error, dim=-1), extra], 1), realism)

    softness = random.uniform(batch, 1, 1, 1, low=-0.2, high=0.8).clamp(min=0) * (not scattered)
    radiance = _soften(radiance.flatten(1, 2), size, softness).unflatten(1, (-1, 3))
    normals = F.normalize(_soften(scene.normals, size, softness), dim=1)
    radiance = radiance * _exposure(random, radiance[:, :lights], scene.mask, is_ideal)

    log_gains = (
        rigs.random_log_gains(random, stated) * (realism[:, 0] + random.chance(batch, 1, of=0.15)).sign()
    )
    # Lights at a finite distance are a little brighter on their own side of the scene.
    unevenness = (stated[..., :2] @ scene.points) * (0.08 * random.uniform(*each) ** 2 * realism)
    brightness = (log_gains[..., None] + unevenness).exp()[:, :, None]
    images = camera.record(random, radiance[:, :lights] * brightness, realism) * scene.mask[:, None]
    images = torch.where(random.chance(batch, 1, 1, 1, of=0.2), images.mean(2, keepdim=True), images)

    survey = SURVEY * SURVEY
    chosen = (scene.mask[..., :survey] + random.uniform(batch, 1, survey)).topk(SAMPLES).indices
    return StereoBatch(
        images=_patch(images, size),
        lights=stated,
        normals=_patch(normals, size),
        mask=_patch(scene.mask, size)[:, 0],
        samples=images.gather(3, chosen[:, None].expand(-1, lights, 3, -1)),
        sample_normals=normals.gather(2, chosen.expand(-1, 3, -1)),
        log_gains=log_gains,
        dense_images=_patch(radiance, size).mean(2),
        dense_lights=torch.cat([stated, extra], 1),
    )


def pixel_grid(size: int, device: torch.device) -> Tensor:
    """(1, 2, size²) offsets of an image's pixels from its centre, in pixels, top row first."""
    x, y = fields.lattice(size, device).unbind(1)
    return torch.stack([x, -y], 1) * (size / 2)


def furnish(
    random: Random, shape: Shape, patch: Tensor, pixel: Tensor, is_matte: Tensor, motley: Tensor | float = 0.0
) -> Scene:
    """Give a shape bumps, materials and texture, at its survey and at the (B, 2, P) points of a patch.

    Three materials cover the shape, but for the share `motley` of the points, which take any of the palette.
    """
    batch = len(patch)
    each = (batch, 1, 1)
    points = torch.cat([fields.lattice(SURVEY, random.device).expand(batch, -1, -1), patch], 2)
    hits = shape.at(points)

    detail = fields.carve(random, fields.noise(random, batch, 7, _DETAIL, 3.0, 40.0))
    detail = torch.cat([fields.periodic_gradient(detail[:, :1]), detail[:, 1:]], 1)
    detail = (detail - detail.mean((2, 3), keepdim=True)) / (detail.std((2, 3), keepdim=True) + 1e-6)
    bumps, speckle, texture = fields.sample(detail, points / pixel * (2 / _DETAIL) % 2 - 1).split(
        [2, 1, 5], 1
    )
    bumpiness = random.log_uniform(*each, low=0.01, high=0.4) * random.chance(*each, of=0.65)

    regions = fields.sample(fields.noise(random, batch, 1, _DETAIL, 2.0, 10.0), points)
    regions = regions + speckle * random.uniform(*each) ** 4
    choice = (regions > random.uniform(*each, high=3.0)).long() + hits.part * random.chance(*each, of=0.35)
    is_stray = random.uniform(*choice.shape) < motley
    choice = torch.where(is_stray, random.integers(*choice.shape, below=PALETTE), choice % 3)
    materials = random_materials(random, choice, texture.clamp(-3, 3), is_matte)

    normals = slope_to_normals(hits.slope + bumps.clamp(-4, 4) * bumpiness)
    return Scene(shape, points, hits, normals, materials, (hits.part > 0) | shape.has_ground)


def _frame(random: Random, shape: Shape, size: int, pixel: Tensor, block: Tensor) -> Tensor:
    """The points of a patch whose blocks each lie somewhere on the surface, on a body if there is one."""
    candidates = random.uniform(len(pixel), 2, 2 * size * size, low=-0.9, high=0.9)
    merit = (shape.at(candidates).part > 0) + random.uniform(len(pixel), 1, 2 * size * size, high=1.2)
    index = torch.arange(size * size, device=random.device)
    row, column = index // size, index % size
    best = merit.topk(size * size).indices.gather(2, row // block * -(-size // block) + column // block)
    room = (1 - pixel * block / 2).clamp(min=0)
    centres = candidates.gather(2, best.expand(-1, 2, -1)).clamp(-room, room)
    middle = (block - 1) / 2
    return centres + pixel * torch.cat([column % block - middle, middle - row % block], 1)


def _patch(values: Tensor, size: int) -> Tensor:
    return values[..., SURVEY * SURVEY :].unflatten(-1, (size, size))


def _soften(values: Tensor, size: int, amount: Tensor) -> Tensor:
    return torch.cat(
        [values[..., : SURVEY * SURVEY], camera.blur(_patch(values, size), amount).flatten(2)], 2
    )


def _exposure(random: Random, radiance: Tensor, mask: Tensor, is_ideal: Tensor) -> Tensor:
    each = (len(radiance), 1, 1)
    level = (radiance.mean((1, 2))[:, None] * mask).sum(2, keepdim=True) / (mask.sum(2, keepdim=True) + 1)
    target = random.log_uniform(*each, low=0.012, high=0.4)
    return (torch.where(is_ideal, target.sqrt() * 0.5, target) / (level + 1e-6))[..., None]
