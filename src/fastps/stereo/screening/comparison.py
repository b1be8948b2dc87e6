"""Each frame of a capture beside what the other frames predict for it, on a sample of pixels."""

from dataclasses import dataclass

import numpy as np

from fastps.arrays.frames import Frames
from fastps.stereo import lambertian
from fastps.stereo.rig import Rig

_MOST_FOLDS = 16  # with more lights, a robust fit hardly depends on any one
_FEWEST_SAMPLES = 16
_FULL_ERROR = 0.3  # of the albedo; a sample that is off by more counts as one
_GLOSSY = np.float32(np.cos(np.radians(15)))
_QUANTILES = np.array([[0.25], [0.5], [0.85]], np.float32)


@dataclass(frozen=True)
class Comparison:
    trusted: np.ndarray  # (K,) which frames the predictions came from
    normals: np.ndarray  # (K or 1, P, 3), fitted without each frame
    shown: np.ndarray  # (K, P) values over the albedo; zero where that is too dark to tell
    counts: np.ndarray  # (K or 1, P) where it is not
    gains: np.ndarray  # (K,) logarithms of how much brighter each frame is than predicted
    sure_gains: np.ndarray  # (K,) the part of that which nearly all samples show, unlike a shadow or a gloss
    misfits: np.ndarray  # (2, K) shares of the samples: those that the gain does not explain, and in shadow

    def own_light(self, k: int) -> tuple[np.ndarray, float]:
        """The direction that explains a frame best, and the misfit that it leaves."""
        normals, counts = self.normals[k % len(self.normals)], self.counts[k % len(self.counts)]
        lit = self.shown[k] > 0.1 * np.exp(self.gains[k])
        light = np.linalg.lstsq(normals[lit], self.shown[k, lit])[0]
        strength = np.linalg.norm(light) + 1e-20
        shading = np.maximum(normals @ light / strength, 0) * counts
        return light / strength, float(_misfit(self.shown[k] / strength, shading, counts))


def compare(grey: np.ndarray, rig: Rig, left_out: list[int]) -> Comparison:
    """From (K, P) values that are not negative, trusting all frames but some."""
    count, lights = len(rig), rig.directions
    trusted = np.ones(count, bool)
    trusted[left_out] = False
    # A robust fit takes zeros for shadows and ignores them. Row k of this image lacks frame k.
    is_folded = count - len(left_out) >= 4 and count <= _MOST_FOLDS
    used = trusted[:, None] & ~np.eye(count, dtype=bool) if is_folded else trusted[:, None]
    folds = Frames((grey[:, None] * used[..., None].astype(np.float32))[..., None])
    normals, colours = (each.numpy() for each in lambertian.fit(folds, rig.distant, robust=True))
    albedo = colours[..., 0]

    counts = albedo > 0.15 * np.sort(albedo[0])[-len(albedo[0]) // 10]
    shading = (normals @ lights[..., None])[..., 0] if is_folded else lights @ normals[0].T
    shading = np.maximum(shading, 0) * counts
    shown = grey / np.where(counts, albedo, np.inf)
    lit = shading > 0.2
    ratios = np.sort(np.where(lit, shown / np.maximum(shading, 0.2), np.inf))
    judged = np.count_nonzero(lit, axis=1)
    picked = ratios[np.arange(count), (_QUANTILES * (judged - 1)).astype(int)]
    low, gains, high = np.maximum(np.minimum(np.where(judged >= _FEWEST_SAMPLES, picked, 1), 1e3), 1e-3)
    sure_gains = np.maximum(low, np.minimum(high, 1))
    evened = shown / gains[:, None]
    shadowed = np.count_nonzero(lit & (evened < 0.5 * shading), axis=1) / np.maximum(judged, _FEWEST_SAMPLES)
    # A highlight is no fault where the normal lies half way between the light and the camera.
    halfway = (shading + normals[..., 2]) > _GLOSSY * np.sqrt(2 + 2 * lights[:, 2:])
    misfits = np.stack(
        [_misfit(np.where(halfway, np.minimum(evened, shading), evened), shading, counts), shadowed]
    )
    return Comparison(trusted, normals, shown, counts, np.log(gains), np.log(sure_gains), misfits)


def _misfit(shown: np.ndarray, shading: np.ndarray, counts: np.ndarray) -> np.ndarray:
    errors = np.minimum(np.abs(shown - shading), _FULL_ERROR)
    return np.square(errors).sum(-1) / (_FULL_ERROR**2 * np.maximum(counts.sum(-1), _FEWEST_SAMPLES))
