from types import SimpleNamespace

import numpy as np
import pytest

import fastps
from fastps.stereo.methods import METHODS


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="session")
def render():
    """Renders a painted, rippled card one unit wide, under a spiral of distant lights or of lights nearby."""

    def render(count=12, size=(56, 72), *, relief=0.5, gloss=0.0, distance=None, **beams):
        rows, columns = np.indices(size)
        x, y = (columns - (size[1] - 1) / 2) / size[1], ((size[0] - 1) / 2 - rows) / size[1]
        slopes = relief * np.cos(17 * x) * np.sin(13 * y), relief * np.sin(17 * x) * np.cos(13 * y)
        normals = np.dstack([*slopes, np.ones(size)])
        normals /= np.linalg.norm(normals, axis=2, keepdims=True)
        albedo = (0.4 + 0.15 * np.sign(np.sin(11 * x + 5 * y)))[..., None] * [0.9, 0.6, 0.3]

        slant, tilt = np.radians(np.linspace(28, 48, count)), 2.4 * np.arange(count)
        lights = np.stack([np.cos(tilt) * np.sin(slant), np.sin(tilt) * np.sin(slant), np.cos(slant)], axis=1)
        toward, strength = np.broadcast_to(lights[:, None, None], (count, *size, 3)), 1
        if distance:
            lights = fastps.NearLights(distance * lights, 1 / size[1], **beams)
            toward = distance * toward - np.dstack([x, y, 0 * x])
            strength = distance**2 / np.square(toward).sum(3)
            toward = toward / np.linalg.norm(toward, axis=3, keepdims=True)
            if beams:
                strength = strength * toward[..., 2] ** beams["falloff"]  # they point straight down
        half = toward + np.array([0, 0, 1])
        highlight = ((half * normals).sum(3) / np.linalg.norm(half, axis=3)).clip(0) ** 150
        shading = strength * (toward * normals).sum(3).clip(0)
        images = shading[..., None] * (albedo + gloss * highlight[..., None])
        return SimpleNamespace(
            images=images.astype(np.float32), lights=lights, normals=normals, albedo=albedo
        )

    return render
