"""Find the frames that disagree with the rest of their capture, from a sample of its pixels.

Real surfaces depart from any model, most under raking lights and near the mirror direction. So a frame is
judged against its peers, the frames lit from about the same height, and must be far worse than the worst.
"""

import numpy as np
from torch import Tensor

from fastps.arrays.frames import Frames
from fastps.io.lights.checks import spans_space
from fastps.stereo.lambertian import luma
from fastps.stereo.masks import spread_over
from fastps.stereo.rig import Rig
from fastps.stereo.screening.comparison import Comparison, compare

_GLANCE, _LOOK = 128, 1024  # samples; a clean capture is passed on a glance
_FEWEST_PIXELS = 64
_SMALL, _SMALLEST = 1 / 8, 1 / 128  # shares of the samples on a subject: too few, and the fewest made up for
_FAINT = 0.02  # of white
_DIM = 0.4  # of the usual frame's level
_FEWEST_TO_COMPARE = 5  # with four lights, a fit could blame any one frame for a disagreement
_MOST_NOMINEES = 4
_PEERS = 14
_SAME_HEIGHT = np.radians(10)
_RAKING = 0.3  # the z below which shadows may cover nearly all
_GAIN, _MISFIT = np.log(1.5), 0.07  # the least that is suspect, however well the peers agree
_NOMINATED = 0.7
_DARK = "is dark: its light may not have fired"


def find_suspects(frames: Frames, mask: Tensor | None, rig: Rig) -> dict[int, str]:
    """The cause for each frame that should be left out."""
    glance = _sample(frames, rig, spread_over(mask, frames.size, _GLANCE))
    if not _deserves_a_look(glance, rig):
        return {}
    places, grey = _look(frames, mask, rig)
    if np.count_nonzero(np.diff(places.numpy()).any(0)) + 1 < _FEWEST_PIXELS:
        return {}
    grey = np.maximum(grey - _black_level(grey), 0)
    usual = np.sort(grey.T)[:, len(grey) * 2 // 3]
    if usual.mean() < 0.5 * np.median(grey.mean(1)) or np.median(usual) == 0 == np.quantile(usual, 0.95):
        return {}  # a mirror, or nearly all black: the frames have too little in common
    causes = _unlit(grey, rig) | _blown(grey, rig, frames, places[:, usual >= 0.15 * np.quantile(usual, 0.9)])
    if len(rig) - len(causes) >= _FEWEST_TO_COMPARE:
        causes |= _inconsistent(grey, rig, list(causes))
    elif len(rig) == 4 and not causes:
        causes = _odd_one_out(grey, rig)
    return causes


def _look(frames: Frames, mask: Tensor | None, rig: Rig) -> tuple[Tensor, np.ndarray]:
    """Places and their grey values. Of a small subject on a dark ground, they are the subject's."""
    count = _LOOK if len(rig) <= 2 * _PEERS else _LOOK // 2
    places = spread_over(mask, frames.size, count)
    grey = _sample(frames, rig, places)
    share = _is_lit(grey).mean()
    if share >= _SMALL and not _is_ground(grey):
        return places, grey
    wider = spread_over(mask, frames.size, int(count / 4 / max(share if share < _SMALL else 0, _SMALLEST)))
    seen = _sample(frames, rig, wider)
    lit = np.flatnonzero(_is_lit(seen))
    lit = lit[:: len(lit) // count + 1]
    return (wider[:, lit].contiguous(), seen[:, lit]) if len(lit) >= _FEWEST_PIXELS else (places, grey)


def _is_lit(grey: np.ndarray) -> np.ndarray:
    """Which samples are usually not far darker than the brightest few."""
    usual = np.sort(grey.T)[:, len(grey) * 2 // 3]
    return usual > 0.1 * np.partition(usual, -3)[-3]


def _is_ground(grey: np.ndarray) -> bool:
    """Whether the samples could all be a black ground's: faint, and often clipped at zero."""
    return bool(np.count_nonzero(grey) < 0.8 * grey.size and grey.max() < _FAINT)


def _black_level(grey: np.ndarray) -> float:
    """The level of a dim frame that shows nothing where the others show something. Otherwise zero."""
    means, contrasts, usual = grey.mean(1), grey.std(1), len(grey) * 2 // 3
    k = means.argmin()
    is_blank = means[k] < _DIM * np.sort(means)[usual] and contrasts[k] < 0.1 * np.sort(contrasts)[usual]
    return float(means[k]) if is_blank else 0.0


def _sample(frames: Frames, rig: Rig, places: Tensor) -> np.ndarray:
    """(K, P) grey values, as distant lights would have given them."""
    grey = luma(frames.pixels(places).numpy())
    if rig.near is not None:  # exact for a flat surface, and close enough for others
        grey = grey * (rig.lights[:, 2:] / rig.toward(frames.size, *places)[0][:, 2]).numpy()
    return np.maximum(grey, 0)


def _deserves_a_look(grey: np.ndarray, rig: Rig) -> bool:
    levels = _levels(grey, rig)
    ranked = sorted(levels.tolist())
    if ranked[0] < _DIM * ranked[len(ranked) * 2 // 3] or ranked[-1] > 1.3 * ranked[-2]:
        return True
    totals = np.add.reduce(grey, 0)
    if np.add.reduce(totals) < _SMALL * np.maximum.reduce(totals) * len(totals) or _is_ground(grey):
        return True  # a small subject has too few of the glance's samples, or none
    if len(rig) < _FEWEST_TO_COMPARE:
        return ranked[1] > 1.3 * ranked[0]
    return bool(_nominate(grey, rig, levels, []))


def _levels(grey: np.ndarray, rig: Rig) -> np.ndarray:
    """Each frame's brightness, allowing for its light's height."""
    return np.add.reduce(grey, 1, np.float64) / np.maximum(rig.directions[:, 2], _RAKING)


def _unlit(grey: np.ndarray, rig: Rig) -> dict[int, str]:
    """Frames far darker than all others, where the others say that their lights should show."""
    levels = _levels(grey, rig)
    order = np.argsort(levels)
    order = order[rig.directions[order, 2] > _RAKING]
    lower, higher = levels[order[:-1]], levels[order[1:]]
    gaps = np.flatnonzero((lower < 0.25 * higher) & (lower < 0.15 * np.sort(levels)[len(levels) * 2 // 3]))
    if not len(gaps):
        return {}
    dark = order[: gaps[-1] + 1].tolist()
    others = np.delete(rig.directions, dark, axis=0)
    if len(others) >= 3 and spans_space(others):
        gains = compare(grey, rig, dark).gains
        return {k: _DARK for k in dark if gains[k] < np.log(0.25)}
    return {k: _DARK for k in dark if levels[k] < 0.07 * higher[gaps[-1]]}


def _blown(grey: np.ndarray, rig: Rig, frames: Frames, bright_places: Tensor) -> dict[int, str]:
    """The brightest frame, if most of it lies at the sensor's limit and little of the others does."""
    levels = _levels(grey, rig)
    second, first = np.argsort(levels)[-2:]
    if levels[first] <= 1.3 * levels[second]:
        return {}
    recorded = frames.uncorrected().pixels(bright_places.contiguous()).numpy()
    clipped = (recorded >= 0.99 * recorded.max(2, keepdims=True)).any(1).mean(1)
    if clipped[first] < 0.6 or np.delete(clipped, first).max() > 0.3:
        return {}
    return {int(first): f"is overexposed: {clipped[first]:.0%} of it is clipped"}


def _odd_one_out(grey: np.ndarray, rig: Rig) -> dict[int, str]:
    """Of a ring of four, a frame whose brightness differs from three that match, but not from a tilt."""
    levels = np.log(_levels(grey, rig) + 1e-40)
    k = int(np.abs(levels - np.median(levels)).argmax())
    others = np.delete(levels, k)
    is_ring = np.ptp(np.arcsin(rig.directions[:, 2].clip(-1, 1))) < _SAME_HEIGHT
    if not is_ring or np.ptp(others) > _GAIN / 3 or np.abs(others - levels[k]).min() < _GAIN:
        return {}
    found = compare(grey, rig, [k])
    is_explained = abs(found.sure_gains[k]) > _GAIN and found.misfits[0, k] < 3 * _MISFIT
    return {k: _cause(found, rig, k, by_pattern=False)} if is_explained else {}


def _nominate(grey: np.ndarray, rig: Rig, levels: np.ndarray, known: list[int]) -> list[int]:
    """The few frames that fit worst, unless none of them stands out."""
    found = compare(grey, rig, known)
    alarms = _alarms(found, rig)
    alarms[known] = 0
    usable = len(rig) - len(known)
    most = min(_MOST_NOMINEES, max(usable // 4, 2), usable - _FEWEST_TO_COMPARE + 1)
    loud = [int(k) for k in np.argsort(-alarms)[: 2 * most] if alarms[k] > _NOMINATED]
    if not loud:
        return []
    excess = {k: max(_excess(found, rig, levels, k, 1)) for k in loud}
    # Among few frames, two bad ones spoil every prediction and so hide each other.
    is_worth_it = usable < 10 or max(excess.values()) > 0.5 or alarms.max() > 2 * _NOMINATED
    return sorted(loud, key=lambda k: -excess[k])[:most] if is_worth_it else []


def _inconsistent(grey: np.ndarray, rig: Rig, known: list[int]) -> dict[int, str]:
    levels = _levels(grey, rig)
    nominees = _nominate(grey[:, ::2], rig, levels, known)
    # A bad frame also spoils what is predicted for good ones, so nominees are judged without any of them.
    while nominees:
        found = compare(grey, rig, known + nominees)
        excess = {k: _excess(found, rig, levels, k, len(nominees)) for k in nominees}
        weakest = min(map(max, excess.values()))
        if weakest > 1:
            return {k: _cause(found, rig, k, by_pattern=excess[k][1] > 1) for k in nominees}
        nominees = [k for k in nominees if max(excess[k]) > max(weakest, 0.4)]
    return {}


def _alarms(found: Comparison, rig: Rig) -> np.ndarray:
    """A quick estimate of `_excess` for every frame, which errs on the high side."""
    gains, misfits, middle = 1.2 * np.abs(found.sure_gains), found.misfits, len(found.gains) // 2
    usual_gain, usual_misfit = np.sort(gains)[middle], np.sort(misfits)[:, middle, None]
    return np.maximum(
        gains / (_GAIN + usual_gain),
        (misfits / (_least_misfit(rig.directions[:, 2]) + 1.5 * usual_misfit)).max(0),
    )


def _least_misfit(heights: np.ndarray) -> np.ndarray:
    """A low light may cast a long shadow where no other does."""
    return _MISFIT + np.maximum(0.6 - heights, 0)


def _excess(found: Comparison, rig: Rig, levels: np.ndarray, k: int, nominees: int) -> tuple[float, float]:
    """How far a frame's brightness, and its pattern, lie from its peers'. More than 1 is suspect."""
    height = rig.directions[k, 2]
    others = np.flatnonzero(found.trusted & (np.arange(len(rig)) != k))
    elevations = np.arcsin(rig.directions[:, 2].clip(-1, 1))
    apart = np.abs(elevations[others] - elevations[k])
    if height < _RAKING and np.count_nonzero(apart < _SAME_HEIGHT / 5) < 4:
        return 0, 0
    nearest = np.argsort(apart)[: max(_PEERS, np.count_nonzero(apart < _SAME_HEIGHT))]
    peers = others[nearest]
    gains, misfits = found.gains[peers], found.misfits[:, peers].max(1)
    centre = np.sort(gains)[len(gains) // 2]
    spread = np.abs(gains - centre).max()
    # Few peers, or none as low or as high as this light, say little about what is normal for it.
    caution = 1.3 + 50 / len(peers) ** 2 + apart.min() / _SAME_HEIGHT + 0.4 * max(nominees - 2, 0)
    usual_gain = min(caution * (spread + misfits[0] / 2), spread + np.log(4) + 4 * apart[nearest].mean())
    usual_misfits = _least_misfit(height) + caution * (misfits + spread / 4)
    # The frame as a whole must bear a gain out, since a fit to noise or to gloss can invent one.
    overall = np.log((levels[k] + 1e-40) / (np.sort(levels[peers])[len(peers) // 2] + 1e-40))
    gain = min(abs(found.gains[k] - centre), 1.2 * abs(found.sure_gains[k]), 2 * abs(overall))
    return gain / max(_GAIN, usual_gain), (found.misfits[:, k] / usual_misfits).max()


def _cause(found: Comparison, rig: Rig, k: int, *, by_pattern: bool) -> str:
    if found.sure_gains[k] < np.log(0.15):
        return _DARK
    if by_pattern:
        light, misfit = found.own_light(k)
        angle = np.degrees(np.arccos(np.clip(light @ rig.directions[k], -1, 1)))
        if angle > 10 and misfit < found.misfits[0, k] / 2:
            return f"does not match its light: it looks lit from {angle:.0f} degrees away"
        if abs(found.sure_gains[k]) < _GAIN:
            return "differs from the rest over part of the surface: something may be in the way"
    return f"is {np.exp(found.gains[k]):.1f} times as bright as the rest predict"
