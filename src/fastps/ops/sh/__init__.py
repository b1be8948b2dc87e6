"""Second-order spherical-harmonic lighting."""

from fastps.ops.sh.basis import CONVOLUTION, LAMBERT, RADIANCE, sh_basis
from fastps.ops.sh.conventions import convert_sh
from fastps.ops.sh.environment import project_environment
from fastps.ops.sh.shade import sh_shade

__all__ = ["CONVOLUTION", "LAMBERT", "RADIANCE", "convert_sh", "project_environment", "sh_basis", "sh_shade"]
