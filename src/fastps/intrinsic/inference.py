"""Running a trained GLoSH on a photo of the working size."""

from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from fastps.errors import InputError
from fastps.intrinsic.network import CONFIGURATIONS, MEAN_LEVEL, GLoSH, Level
from fastps.intrinsic.network.layers import Conv
from fastps.io.files import reading
from fastps.ops.memory import keep_heap
from fastps.weights import load_weights, shipped_weights

_BRIGHTEST = 24 * MEAN_LEVEL  # past anything in the training photos, which clip
_SAMPLES = 4096  # pixels that a quantile is taken from


def load_network(weights: str | Path | None, device: torch.device) -> GLoSH:
    """The network for inference, kept until its file changes."""
    path = Path(weights or shipped_weights("glosh"))
    with reading(path, "weights file"):
        return _load(path.resolve(), path.stat().st_mtime_ns, device)


@lru_cache(maxsize=4)
def _load(path: Path, modified: int, device: torch.device) -> GLoSH:
    tensors, record = load_weights(path, "glosh")
    if (configuration := record.config.get("configuration")) not in CONFIGURATIONS:
        raise InputError(f"{path}: holds the unknown configuration {configuration!r}")
    with torch.random.fork_rng([]):  # the discarded first weights must not use up the caller's seed
        network = GLoSH(configuration).float().eval()
    network.load_state_dict(tensors)
    keep_heap()
    for layer in list(network.modules()):
        if isinstance(layer, Conv):
            layer.conv, layer.norm = fuse_conv_bn_eval(layer.conv, layer.norm), nn.Identity()  # type: ignore[assignment]
    return network.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def predict(network: GLoSH, photo: Level) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Log shading, normals, global and local light of one photo with even sides, at any exposure.

    Shading and lights are scaled so that the brightest reflectances are about one.
    """
    sample = _sample(photo.image, photo.mask)
    level = sample.clamp(max=_near_maximum(sample)).double().mean().item() or photo.image.max().item() or 1.0
    exposed = (photo.image / max(level, 1e-30)).mul_(MEAN_LEVEL)
    excess = (
        exposed.amax(1, keepdim=True).div_(_BRIGHTEST).clamp_(1, 1e30)
    )  # lamps and glints count as shading
    with torch.inference_mode(), torch.autocast(exposed.device.type, enabled=False):
        estimate = network((exposed / excess).clamp_(max=_BRIGHTEST), photo.mask)[-1]
    white = _near_maximum(_sample(estimate.reflectance, photo.mask)).clamp(min=0.05)
    scale = white * max(level / MEAN_LEVEL, 1e-30)
    assert estimate.local_sh is not None
    log_shading = estimate.log_shading + excess.log_().add_(scale.log())
    return log_shading, estimate.normals.clone(), estimate.global_sh * scale, estimate.local_sh * scale


def _sample(maps: Tensor, mask: Tensor) -> Tensor:
    """(3, N) values from all over the mask."""
    inside = mask.flatten().nonzero()[:, 0]
    return maps[0].flatten(1)[:, inside[:: len(inside) // _SAMPLES | 1]]


def _near_maximum(sample: Tensor) -> Tensor:
    brightest = sample.amax(0)
    return brightest.topk(len(brightest) // 100 + 1).values[-1]
