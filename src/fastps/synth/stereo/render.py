"""The radiance of a scene's points under each light."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.synth.random import Random
from fastps.synth.stereo import fields, transport
from fastps.synth.stereo.materials import Materials, reflect
from fastps.synth.stereo.rigs import doubt
from fastps.synth.stereo.shapes import Hits, Shape, slope_to_normals

SURVEY = 24  # a scene's points start with a SURVEY x SURVEY lattice over all of it, which bounces light


@dataclass(frozen=True)
class Scene:
    shape: Shape
    points: Tensor  # (B, 2, P)
    hits: Hits
    normals: Tensor  # (B, 3, P), with bumps finer than the shape
    materials: Materials
    mask: Tensor  # (B, 1, P)


def render(random: Random, scene: Scene, lights: Tensor, realism: Tensor) -> Tensor:
    """(B, K, 3, P) radiance. `realism` (B, 1, 1), 0 or 1, scales all but direct light and cast shadows."""
    batch = len(lights)
    each = (batch, 1, 1)
    materials = scene.materials
    view = F.normalize(F.pad(random.normal(batch, 1, 2, std=0.015) * realism, (0, 1), value=1.0), dim=-1)
    horizon = transport.trace_horizon(scene.shape, scene.points, scene.hits)
    visible = transport.visibility(horizon, lights, random.log_uniform(*each, low=25.0, high=200.0))
    visible = visible * (1 - realism * _overhang(random, scene, lights))

    diffuse, specular = reflect(materials, scene.normals, lights, view)
    sparkle = random.normal(*specular.shape) * (0.4 * random.uniform(*each) ** 3)
    diffuse, specular = diffuse * visible, specular * visible * sparkle.exp()

    survey = slice(SURVEY * SURVEY)
    albedo = (materials.diffuse + 0.7 * materials.specular).clamp(max=0.95)
    leaving = diffuse[..., survey] ** random.uniform(*each, low=0.8, high=1.6)
    sources = (leaving[:, :, None] * (albedo * scene.mask)[:, None, :, survey]).flatten(1, 2)
    reach = random.uniform(batch, transport.AZIMUTHS, 1, low=0.5)
    bounced = transport.diffuse_bounce(horizon, scene.points, scene.hits, _as_field(sources), reach)
    bounced = bounced.unflatten(1, (-1, 3)) * (realism * random.uniform(*each, low=0.4, high=2.2))[..., None]
    ambient = (_ambient(random, scene, horizon, lights) * realism)[:, :, None]
    scattering = materials.diffuse + materials.specular * (0.15 + materials.roughness).clamp(max=0.7)

    mirrored = sum(
        _mirrored(random, scene, horizon, lights, _as_field(visible[..., survey])) for _ in range(2)
    )
    return (
        diffuse[:, :, None] * materials.diffuse[:, None]
        + (specular + mirrored)[:, :, None] * materials.specular[:, None]
        + (bounced + ambient) * scattering[:, None]
    )


def _as_field(survey: Tensor) -> Tensor:
    return survey.unflatten(2, (SURVEY, SURVEY))


def _ambient(random: Random, scene: Scene, horizon: transport.Horizon, lights: Tensor) -> Tensor:
    """(B, K, P) light from the surroundings: a room's own, and what each light spills onto them."""
    batch, count, _ = lights.shape
    each = (batch, 1, 1)
    is_bright = random.chance(*each, of=0.25 * doubt(count) ** 2)
    level = torch.where(is_bright, random.uniform(*each, high=0.25), 0.05 * random.uniform(*each) ** 4)
    spill = torch.lerp(torch.ones_like(level), 1.3 * lights[..., 2:], random.uniform(*each))
    sky = horizon.elevation.clamp(min=0).cos().square().mean(1, keepdim=True)
    lean = random.normal(batch, 1, 3, std=0.3) * random.uniform(*each) @ scene.normals
    return level * spill * sky ** random.uniform(*each, low=-0.3) * lean.exp()


def _overhang(random: Random, scene: Scene, lights: Tensor) -> Tensor:
    """(B, K, P) shadow of a ball floating above some scenes, which no height field can cast."""
    batch = len(lights)
    each = (batch, 1, 1)
    centre = F.pad(random.normal(batch, 2, 1, std=0.5), (0, 0, 0, 1)) - F.pad(scene.points, (0, 0, 0, 1))
    rise = random.uniform(*each, low=0.3, high=1.0) + scene.hits.height.mean(2, keepdim=True)
    toward = centre + F.pad(rise - scene.hits.height, (0, 0, 2, 0))
    distance = toward.norm(dim=1, keepdim=True).clamp(min=1e-3)
    edge = (1 - (random.uniform(*each, low=0.1, high=0.4) / distance).clamp(max=0.8) ** 2).sqrt()
    in_view = toward[:, 2:] / distance < edge
    return ((lights @ (toward / distance) - edge) * 150).sigmoid() * (in_view & random.chance(*each, of=0.2))


def _mirrored(
    random: Random, scene: Scene, horizon: transport.Horizon, lights: Tensor, visible: Tensor
) -> Tensor:
    """(B, K, P) light from the part of the scene that each point mirrors, along one ray of its lobe."""
    batch = len(lights)
    each = (batch, 1, 1)
    materials, normals = scene.materials, scene.normals
    rays = 2 * normals[:, 2:] * normals - F.pad(torch.ones_like(normals[:, 2:]), (0, 0, 2, 0))
    rays = F.normalize(rays + random.normal(batch, 3, 1) * materials.roughness, dim=1)
    share, places = transport.follow(horizon, scene.points, rays, 0.03 + 0.5 * materials.roughness)
    there = scene.shape.at(places)
    their_normals = slope_to_normals(there.slope)
    share = share * ((there.part > 0) | scene.shape.has_ground) * random.uniform(*each, low=0.1, high=0.8)

    lit = lights @ their_normals
    facing = (lit - (their_normals * rays).sum(1, keepdim=True)) * (2.001 - 2 * lights @ rays).rsqrt()
    sharpness = 1 / (materials.roughness**2 + 0.004)
    glint = ((facing.clamp(max=1) - 1) * sharpness).exp() * (0.2 * sharpness * materials.specular[:, 1:2])
    matte = lit.clamp(min=0) * (materials.diffuse[:, 1:2] + random.uniform(*each, high=0.3))
    return (matte + glint * (lit > 0)) * share * fields.sample(visible, places)
