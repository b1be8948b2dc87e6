"""Find the frames that disagree with the rest of their capture, from a sample of its pixels.

Real surfaces depart from any model, most under raking lights and near the mirror direction. So a frame is
judged against its peers, the frames lit from about the same height, and must be far worse than the worst.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fastps.arrays.frames import Frames
from fastps.io.lights import spans_space
from fastps.stereo import lambertian
from fastps.stereo.masks import spread_over
from fastps.stereo.rig import Rig

_GLANCE, _LOOK = 192, 1024  # samples: a clean capture is passed on a glance
_FEWEST_PIXELS = 64
_FEWEST_TO_COMPARE = 5  # with four lights, any one frame could be blamed for a disagreement
_MOST_FOLDS = 16  # with more lights, a robust fit hardly depends on any one
_MOST_NOMINEES = 4
_SAME_HEIGHT = np.radians(10)
_RAKING = 0.3  # the z below which shadows may cover nearly all
_GAIN, _MISFIT = np.log(1.5), 0.07  # the least that is suspect, however well the peers agree


def find_suspects(frames: Frames, mask: Tensor | None, rig: Rig) -> dict[int, str]:
    """The cause for each frame that should be left out."""
    if frames.height * frames.width < _FEWEST_PIXELS:
        return {}
    if not _deserves_a_look(_sample(frames, rig, spread_over(mask, frames.size, _GLANCE)), rig):
        return {}
    places = spread_over(mask, frames.size, _LOOK)
    if len(np.unique(places.numpy(), axis=1).T) < _FEWEST_PIXELS:
        return {}
    grey = _sample(frames, rig, places)
    if np.median(grey, axis=0).mean() < 0.3 * np.median(grey.mean(1)):
        return {}  # a mirror: the frames have nothing in common
    causes = _unlit(grey, rig) | _blown(grey, frames, places)
    if len(rig) - len(causes) >= _FEWEST_TO_COMPARE:
        causes |= _inconsistent(grey, rig, list(causes))
    return causes


def _sample(frames: Frames, rig: Rig, places: Tensor) -> np.ndarray:
    """(K, P) grey values, as distant lights would have given them."""
    grey = lambertian.luma(frames.pixels(places)).numpy()
    if rig.near is not None:  # exact for a flat surface, and close enough for others
        grey = grey * (rig.lights[:, 2:] / rig.toward(frames.size, *places)[0][:, 2]).numpy()
    return np.maximum(grey, 0)


def _deserves_a_look(grey: np.ndarray, rig: Rig) -> bool:
    levels = sorted(grey.sum(1, dtype=np.float64).tolist())
    if levels[0] < 0.25 * levels[len(levels) // 2] or levels[-1] > 1.4 * levels[-2]:
        return True
    if len(rig) < _FEWEST_TO_COMPARE:
        return False
    return bool(_compare(grey, rig, []).alarm().max() > 0.7)


def _unlit(grey: np.ndarray, rig: Rig) -> dict[int, str]:
    """Frames far darker than all others, where the others say that their lights should show."""
    height = rig.directions[:, 2]
    levels = grey.mean(1, dtype=np.float64) / np.maximum(height, 0.05)
    order = np.array([k for k in np.argsort(levels) if height[k] > _RAKING], int)
    gaps = np.flatnonzero(levels[order[:-1]] < 0.25 * levels[order[1:]])
    gaps = gaps[levels[order[gaps]] < 0.15 * np.median(levels)]
    if not len(gaps):
        return {}
    dark = order[: gaps[-1] + 1].tolist()
    others = np.delete(rig.directions, dark, axis=0)
    if len(others) >= 3 and spans_space(others):
        gains = _compare(grey, rig, dark).gains
        dark = [k for k in dark if gains[k] < np.log(0.25)]
    else:
        dark = [k for k in dark if levels[k] < 0.05 * levels[order[gaps[-1] + 1]]]
    return dict.fromkeys(dark, _DARK)


def _blown(grey: np.ndarray, frames: Frames, places: Tensor) -> dict[int, str]:
    """The brightest frame, if most of it lies at the sensor's limit and little of the others does."""
    levels = grey.mean(1, dtype=np.float64)
    second, first = np.argsort(levels)[-2:]
    if levels[first] <= 1.5 * levels[second]:
        return {}
    usual = np.median(grey, axis=0)
    recorded = frames.uncorrected().pixels(places).numpy().min(1)[:, usual >= 0.15 * np.quantile(usual, 0.9)]
    clipped = (recorded >= 0.99 * recorded.max(1, keepdims=True)).mean(1)
    if clipped[first] < 0.5 or np.delete(clipped, first).max() > 0.25:
        return {}
    return {int(first): f"is overexposed: {clipped[first]:.0%} of it is clipped"}


def _inconsistent(grey: np.ndarray, rig: Rig, known: list[int]) -> dict[int, str]:
    alarm = _compare(grey, rig, known).alarm()
    alarm[known] = 0
    usable = len(rig) - len(known)
    most = min(_MOST_NOMINEES, max(usable // 4, 2), usable - _FEWEST_TO_COMPARE + 1)
    nominees = [int(k) for k in np.argsort(-alarm)[:most] if alarm[k] > 0.7]
    # A bad frame also spoils what is predicted for good ones, so nominees are judged without any of them.
    while nominees:
        comparison = _compare(grey, rig, known + nominees)
        excess = np.array([comparison.excess(k, len(nominees)) for k in nominees])
        worst = excess.max(1)
        if worst.min() > 1:
            return {
                k: comparison.cause(k, by_pattern > 1)
                for k, (_, by_pattern) in zip(nominees, excess, strict=True)
            }
        nominees = [k for k, value in zip(nominees, worst, strict=True) if value > max(worst.min(), 0.4)]
    return {}


_DARK = "is dark: its light may not have fired"


@dataclass(frozen=True)
class _Comparison:
    """Each frame beside what the others predict for it."""

    lights: np.ndarray  # (K, 3)
    trusted: np.ndarray  # (K,) which frames the predictions came from
    normals: np.ndarray  # (K, P, 3)
    shown: np.ndarray  # (K, P) values over the albedo, for which `shading` is the prediction
    shading: np.ndarray
    counts: np.ndarray  # (K, P) which samples are bright enough to tell
    gains: np.ndarray  # (K,) logarithms
    sure_gains: (
        np.ndarray
    )  # (K,) the part of each that nearly all of the surface shows, unlike a shadow or a gloss
    misfits: np.ndarray  # (K,) about the share of the surface that a gain does not explain

    def alarm(self) -> np.ndarray:
        """A quick estimate of `excess` for every frame, which errs on the high side."""
        gains, misfits = np.abs(self.gains), self.misfits
        middle = len(gains) // 2
        return np.maximum(
            gains / (_GAIN + np.sort(gains)[middle]), misfits / (_MISFIT + np.sort(misfits)[middle])
        )

    def excess(self, k: int, nominees: int = 1) -> tuple[float, float]:
        """How far a frame's brightness and its pattern lie from its peers'. More than 1 is suspect."""
        elevations = np.arcsin(self.lights[:, 2].clip(-1, 1))
        apart = np.where(self.trusted, np.abs(elevations - elevations[k]), np.inf)
        peers = np.argsort(apart)[: max(min(8, self.trusted.sum()), (apart < _SAME_HEIGHT).sum())]
        if self.lights[k, 2] < _RAKING and (self.trusted & (elevations < elevations[k] + 0.02)).sum() < 4:
            return 0, 0
        centre = np.median(self.gains[peers])
        spread = np.abs(self.gains[peers] - centre).max()
        gain = min(abs(self.gains[k] - centre), 1.2 * abs(self.sure_gains[k]))
        # Few peers, or none as low or as high as this light, say little about what is normal for it.
        caution = 1.3 + 0.4 * max(nominees - 2, 0) + 50 / len(peers) ** 2 + apart.min() / _SAME_HEIGHT
        misfit = self.misfits[peers].max()
        usual = min(caution * (spread + misfit / 2), spread + np.log(4) + 4 * apart[peers].mean())
        shadows = max(0.6 - self.lights[k, 2], 0)  # a low light may cast one where no other does
        return gain / max(_GAIN, usual), self.misfits[k] / (
            _MISFIT + shadows + caution * (misfit + spread / 4)
        )

    def cause(self, k: int, by_pattern: bool) -> str:
        gain = np.exp(self.gains[k])
        if gain < 0.15:
            return _DARK
        lit = self.counts[k] & (self.shown[k] > 0.1 * gain)
        normals, shown = self.normals[k][lit], self.shown[k][lit]
        if by_pattern and lit.sum() > 0.3 * self.counts[k].sum():
            light = np.linalg.lstsq(normals, shown)[0]
            strength = np.linalg.norm(light) + 1e-20
            angle = np.degrees(np.arccos(np.clip(light @ self.lights[k] / strength, -1, 1)))
            predicted = np.maximum(self.normals[k] @ light, 0)
            remaining = _misfit(self.shown[k] / strength, predicted / strength, self.counts[k])
            if angle > 10 and remaining < self.misfits[k] / 2:
                return f"does not match its light: it looks lit from {angle:.0f} degrees away"
        if by_pattern and abs(self.gains[k]) < _GAIN:
            return f"differs from the rest over {self.misfits[k]:.0%} of the surface, as if something were in the way"
        return f"is {gain:.1f} times as bright as the rest predict"


def _compare(grey: np.ndarray, rig: Rig, left_out: list[int]) -> _Comparison:
    count = len(rig)
    trusted = np.ones(count, bool)
    trusted[left_out] = False
    # A robust fit takes zeros for shadows and ignores them. Row k of this image lacks frame k.
    is_folded = count - len(left_out) >= 4 and count <= _MOST_FOLDS
    used = trusted[:, None] & ~np.eye(count, dtype=bool) if is_folded else trusted[:, None]
    folds = Frames((grey[:, None] * used[..., None])[..., None])
    normals, albedo = (each.numpy() for each in lambertian.fit(folds, rig.distant, robust=True))
    lights, albedo = rig.directions, albedo[..., 0]
    shading = np.maximum((normals @ lights[..., None])[..., 0] if is_folded else lights @ normals[0].T, 0)

    counts = albedo > 0.15 * np.sort(albedo[0])[-len(albedo[0]) // 10]
    shown = grey / np.where(counts, albedo, np.inf)
    lit = counts & (shading > 0.2)
    ratios = np.sort(np.divide(shown, shading, out=np.full_like(shown, np.inf), where=lit))
    enough = lit.sum(1)
    ranks = (np.outer([0.25, 0.5, 0.85], enough - 1)).astype(int)
    low, gains, high = np.where(enough >= 16, ratios[np.arange(count), ranks], 1).clip(1e-3, 1e3)
    sure_gains = np.log(np.maximum(low, np.minimum(high, 1)))
    counts = np.broadcast_to(counts, grey.shape)
    misfits = _misfit(shown / gains[:, None], shading, counts)
    normals = np.broadcast_to(normals, (count, *normals.shape[1:]))
    return _Comparison(lights, trusted, normals, shown, shading, counts, np.log(gains), sure_gains, misfits)


def _misfit(shown: np.ndarray, shading: np.ndarray, counts: np.ndarray) -> np.ndarray:
    errors = np.minimum(np.abs(shown - shading), 0.3) * counts
    return np.square(errors).sum(-1) / (0.3**2 * np.maximum(counts.sum(-1), 16))
