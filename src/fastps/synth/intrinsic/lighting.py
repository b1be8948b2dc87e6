"""Shading: coloured lamps with soft shadow maps, light from the surroundings, and one bounce."""

import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.ops.sh import sh_shade
from fastps.synth.intrinsic import patterns
from fastps.synth.intrinsic.layouts import LAMPS, Layout, random_rotations
from fastps.synth.intrinsic.materials import Finish
from fastps.synth.intrinsic.planes import apply_matrix, blur, dot, mean_inside, smooth
from fastps.synth.intrinsic.raster import Views, rasterize, transform
from fastps.synth.intrinsic.surfaces import Surfaces
from fastps.synth.random import Random
from fastps.vectors import unit


def illuminate(
    random: Random, layout: Layout, surfaces: Surfaces, finish: Finish, environments: Tensor | None
) -> Tensor:
    """(B, 3, H, W) shading. `environments` are (N, 27) SH lights."""
    count, mask = len(surfaces.mask), surfaces.mask
    colourful = random.uniform(count, 1, 1, 1, low=-0.15 if layout.indoors else -0.7).clamp(min=0)
    to_eye = unit(layout.camera.eye[..., None, None] - surfaces.position)
    direct = torch.zeros_like(surfaces.position)
    for index in range(LAMPS):
        lamp = Views(*(values[index::LAMPS] for values in vars(layout.lamps).values()))
        power = random.log_uniform(count, 1, 1, 1, low=0.05, high=1.0) if index else 1.0
        lit = random.chance(count, 1, 1, 1, of=(0.65 if layout.indoors else 0.3) if index else 1.0)
        colour = _tint(random, colourful) * power * lit
        direct.addcmul_(_lamp_light(random, layout, lamp, surfaces, finish, to_eye, key=index == 0), colour)

    openness, nearby_light = _surroundings(surfaces, direct * finish.reflectance)
    level = random.log_uniform(
        count, 1, 1, 1, low=0.03 if layout.indoors else 0.003, high=1.2 if layout.indoors else 0.5
    )
    ambient = _ambient(random, finish.normals, environments, colourful) * level
    if layout.indoors:
        wave = apply_matrix(random.normal(count, 3, 3), surfaces.position / surfaces.reach)
        ambient = ambient * (wave.sin() * random.normal(count, 3, 1, 1, std=0.35)).sum(1, keepdim=True).exp()
        bounced = mean_inside(direct * finish.reflectance, mask)
        ambient = ambient + bounced.lerp(bounced.mean(1, keepdim=True), 0.4) * random.uniform(
            count, 1, 1, 1, high=0.4
        )
    bounce = nearby_light * (1 - openness) * random.uniform(count, 1, 1, 1, low=0.2, high=1.0)
    direct = direct * openness ** random.uniform(count, 1, 1, 1, high=0.5)
    return (direct + ambient * openness + bounce) * finish.openness


def _tint(random: Random, strength: Tensor) -> Tensor:
    """Mostly between warm and cool, as real lamps are."""
    count = len(strength)
    warmth = (
        random.normal(count, 1, 1, 1, std=0.35)
        * torch.linspace(1, -1, 3, device=random.device)[:, None, None]
    )
    return ((warmth + random.normal(count, 3, 1, 1, std=0.08)) * strength).exp()


def _lamp_light(
    random: Random, layout: Layout, lamp: Views, surfaces: Surfaces, finish: Finish, to_eye: Tensor, key: bool
) -> Tensor:
    """(B, 1, H, W), about one on average."""
    count = len(to_eye)
    to_lamp = lamp.eye[..., None, None] - surfaces.position
    falloff = (dot(to_lamp, to_lamp) + 0.4).reciprocal()
    falloff = falloff / mean_inside(falloff, surfaces.mask).clamp(min=1e-9)
    # Looking up a little above the surface keeps it from shadowing itself.
    projected = apply_matrix(lamp.projection, surfaces.normals * (0.012 * surfaces.reach) - to_lamp)
    depth = projected[:, 2:]
    place = projected[:, :2] / depth.clamp(min=1e-3)
    grid = place.permute(0, 2, 3, 1).clamp(-2, 2)
    in_map = (6 * (1 - place.abs().amax(1, keepdim=True))).clamp_(0, 1)
    softness = random.uniform(count, 1, 1, 1, low=-1.0 if key else 0.0, high=2.0)
    visible = 1 - _shadow(layout, lamp, grid, depth, softness) * in_map
    if layout.indoors:
        visible = visible * _opening(random, grid, sun=lamp.focal[:, None, None, None] > 4)

    to_lamp = unit(to_lamp)
    wrap = random.uniform(count, 1, 1, 1) ** 3 * 0.4  # a lamp's size softens the terminator
    cosine = dot(finish.normals, to_lamp)
    diffuse = ((cosine + wrap) / (1 + wrap)).clamp_(min=0)
    rough = random.uniform(count, 1, 1, 1, low=-0.3, high=0.5).clamp(
        min=0
    )  # flatter than Lambert, as clay is
    diffuse = diffuse / (1 - rough * (1 - torch.maximum(diffuse, dot(finish.normals, to_eye))))
    shininess = random.log_uniform(count, 1, 1, 1, low=8, high=150)
    highlight = dot(finish.normals, unit(to_lamp + to_eye)).clamp_(min=0) ** shininess * finish.gloss
    return 1.5 * diffuse * (1 + highlight) * falloff * visible


def _shadow(layout: Layout, lamp: Views, grid: Tensor, depth: Tensor, softness: Tensor) -> Tensor:
    """The share of a lamp that is hidden, from variance shadow maps at three widths of blur."""
    triangles = layout.triangles
    corners = transform(lamp.projection[triangles.scene], triangles.corners - lamp.eye[triangles.scene, None])
    corners = corners * layout.casts_shadow.flatten()[triangles.part, None, None]
    _, blocker = rasterize(corners, triangles.scene, len(grid), max(grid.shape[1] * 3 // 4, 16))
    blocker = blocker[:, None]
    covered = (blocker > 0).float()
    middle = mean_inside(blocker, covered)  # moments about it keep their precision
    blocker, depth = (blocker - middle) * covered, depth - middle
    moments = torch.cat([covered, blocker, blocker.square()], 1)

    shadow = torch.zeros_like(depth)
    for level in range(3):
        moments = smooth(F.avg_pool2d(moments, 3, ceil_mode=True) if level else moments)
        cover, first, second = F.grid_sample(smooth(moments), grid, align_corners=False).split(1, 1)
        mean = first / (cover + 1e-6)
        variance = (second / (cover + 1e-6) - mean.square()).clamp_(min=1e-4)
        gap = (depth - mean).clamp_(min=0).square_()
        weight = (1 - (softness.clamp(min=0) - level).abs()).clamp(min=0)
        shadow.addcmul_(cover * gap / (gap + variance), weight)
    return shadow


def _opening(random: Random, grid: Tensor, sun: Tensor) -> Tensor:
    """What light comes through: a window or foliage for the sun, at times a shade or a plant for a lamp."""
    count = len(grid)

    def each(low: float, high: float, channels: int = 1) -> Tensor:
        return random.log_uniform(count, channels, 1, 1, low=low, high=high)

    place = grid.permute(0, 3, 1, 2) + random.normal(count, 2, 1, 1, std=0.1)
    pane = each(0.05, 0.4, 2)
    bars = (place % pane - pane / 2).abs() - pane * each(0.03, 0.2, 2)
    window = torch.minimum(each(0.1, 0.7, 2) - place.abs(), bars).amin(1, keepdim=True)
    leaves = F.grid_sample(
        patterns.noise(random, count, 14, 90, 0.05), grid, padding_mode="reflection", align_corners=False
    )
    edge = window.where(random.chance(count, 1, 1, 1, of=0.7), leaves * 0.03)
    sunlight = (edge / each(0.001, 0.012)).sigmoid() * each(1.0, 5.0)
    cone = ((each(0.25, 1.0) - dot(place, place).sqrt()) / each(0.01, 0.2)).sigmoid()
    cone = cone.where(random.chance(count, 1, 1, 1, of=0.5), ((leaves + 0.7) * each(2, 20)).sigmoid())
    shaded = random.chance(count, 1, 1, 1, of=0.35) * random.uniform(count, 1, 1, 1, low=0.5)
    return torch.where(sun & random.chance(count, 1, 1, 1, of=0.8), sunlight, 1 - shaded * (1 - cone))


def _surroundings(surfaces: Surfaces, radiance: Tensor) -> tuple[Tensor, Tensor]:
    """How open each point is, from how far nearby surface rises above it, and that surface's radiance."""
    size = surfaces.mask.shape[-1]
    known = torch.cat([surfaces.position, torch.ones_like(surfaces.mask)], 1) * surfaces.mask
    enclosure = torch.zeros_like(surfaces.mask)
    for share in (1 / 128, 1 / 40, 1 / 12):
        blurred = blur(known, max(round(size * share), 1))
        offset = (blurred[:, :3] / blurred[:, 3:].clamp(min=1e-6) - surfaces.position) / (
            share * surfaces.reach
        )
        enclosure += dot(offset, surfaces.normals).clamp_(min=0) / (1 + 0.3 * dot(offset, offset))
    return (-0.55 * enclosure).exp(), blur(radiance * surfaces.mask, max(size // 20, 1))


def _ambient(random: Random, normals: Tensor, environments: Tensor | None, colourful: Tensor) -> Tensor:
    count = len(normals)
    light = F.pad(random.normal(count, 1, 8, std=0.3), (1, 0), value=1.0).repeat(1, 3, 1)
    if environments is not None:
        light = environments[random.integers(count, below=len(environments))].view(count, 3, 9)
    light = light / light[..., :1]
    turned = apply_matrix(random_rotations(random, count, spread=1.0), normals)
    shading = sh_shade(turned.contiguous(), light.flatten(1)).clamp(min=0.1)
    return shading.mean(1, keepdim=True).lerp(shading, colourful) * _tint(random, colourful)
