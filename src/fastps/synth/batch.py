"""What the stereo networks train on, whether generated or read from a data set."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class StereoBatch:
    """One square patch from each of B captures with K lights. Images are linear float32, at any exposure."""

    images: Tensor  # (B, K, 3, H, W)
    lights: Tensor  # (B, K, 3), unit length
    normals: Tensor  # (B, 3, H, W)
    mask: Tensor  # (B, H, W), bool
    samples: Tensor  # (B, K, 3, P): pixels from all over the capture's mask; all-zero ones are ignored
    sample_normals: Tensor  # (B, 3, P)
    log_gains: Tensor  # (B, K): by how much each light is brighter than stated; zero where unknown
    dense_images: (
        Tensor  # (B, D, H, W): the patch's channel mean under many more lights, at the same exposure
    )
    dense_lights: Tensor  # (B, D, 3)
