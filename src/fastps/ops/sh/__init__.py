"""Second-order spherical-harmonic lighting."""

from fastps.ops.sh.basis import CONVOLUTION, LAMBERT, RADIANCE, sh_basis
from fastps.ops.sh.reference import sh_shade

__all__ = ["CONVOLUTION", "LAMBERT", "RADIANCE", "sh_basis", "sh_shade"]
