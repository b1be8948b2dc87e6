"""From clean scenes to photos: framing, colour response, blur, noise and clipping."""

import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.synth.intrinsic.planes import mean_inside, smooth
from fastps.synth.intrinsic.scenes import Scenes
from fastps.synth.random import Random
from fastps.vectors import unit


def reframe(random: Random, layers: Tensor, size: int) -> Scenes:
    """Crop, scale and perhaps mirror `Scenes.layers()`, all in the same way."""
    host, stored = random.host, layers.shape[-1]
    side = host.choice([stored, host.randint(min(size, stored * 3 // 4), stored)])
    top, left = host.randint(0, stored - side), host.randint(0, stored - side)
    layers = layers[..., top : top + side, left : left + side].float()
    layers = F.interpolate(layers, (size, size), mode="bilinear", antialias=side > size)
    if host.random() < 0.5:
        layers = layers.flip(-1)
        layers[:, 6] *= -1
    return Scenes.from_layers(layers)


def photograph(random: Random, scenes: Scenes) -> Scenes:
    """The scenes as a camera records them, at about the exposure that keeps most pixels below one.

    Reflectance times shading is still the image: noise counts as reflectance, and clipping as shading.
    """
    count = len(scenes.mask)

    def each(low: float, high: float) -> Tensor:
        return random.log_uniform(count, 1, 1, 1, low=low, high=high)

    def sometimes(chance: float) -> Tensor:
        return random.chance(count, 1, 1, 1, of=chance)

    # Some objects come without a mask, in front of a plain backdrop.
    backdrop = (1 - scenes.mask) * sometimes(0.15)
    mask = scenes.mask + backdrop
    reflectance = (
        scenes.reflectance + backdrop * each(0.001, 1.0) * random.normal(count, 3, 1, 1, std=0.2).exp()
    )
    normals = unit(scenes.normals + F.pad(backdrop, (0, 0, 0, 0, 2, 0)))

    reflectance = reflectance.where(sometimes(0.88), reflectance.roll(random.host.choice([1, 2]), 1))
    contrast = each(0.85, 1.35) ** sometimes(0.5)  # a tone curve that the file's tag does not undo
    shading = (scenes.shading + backdrop) ** contrast
    image = reflectance ** (contrast * each(0.75, 1.2)) * shading

    sharp = torch.cat([image, shading], 1)
    softness = random.uniform(count, 1, 1, 1, low=-0.5, high=1.0) * sometimes(0.6)  # negative sharpens
    soft = smooth(sharp) / smooth(mask).clamp(min=0.1)
    image, shading = torch.maximum(sharp.lerp(soft, softness), sharp / 2).split(3, 1)
    brightness, soft_image = image.mean(1, keepdim=True), soft[:, :3]
    image = image.where(sometimes(0.6), soft_image * brightness / (soft_image.mean(1, keepdim=True) + 1e-6))

    image = image * each(0.03, 0.4) / mean_inside(image, mask).amax(1, keepdim=True).clamp(min=1e-6)
    shoulder = image * (1 + image.square().square()).rsqrt().sqrt()  # highlights roll off and turn pale
    recorded = shoulder.where(sometimes(0.4), image.clamp(max=1))
    shading = (shading * recorded / image.clamp(min=1e-9)).clamp(min=1e-4)
    grain = random.normal(*image.shape)
    grain = grain.lerp(2 * smooth(grain), random.uniform(count, 1, 1, 1))
    image = recorded + grain * (recorded + 0.004).sqrt() * each(0.0005, 0.015)
    image = (image + each(1e-5, 2e-3)).clamp(min=1e-5)
    shading = shading / mean_inside(shading, mask).mean(1, keepdim=True).clamp(min=1e-4)
    return Scenes(image / shading * mask, shading * mask, normals, mask)
