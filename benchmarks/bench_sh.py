"""`sh_shade` against PyTorch and sphericart."""

from functools import cache, partial

import torch
import torch.nn.functional as F

from benchmarks.harness.cases import OpCase, Peer, op_benchmark
from fastps.ops.sh import LAMBERT, reference, sh_shade
from fastps.ops.sh.basis import ORDERS


def normals(batch, side):
    return F.normalize(torch.randn(batch, 3, side, side), dim=1).requires_grad_()


def random(*shape):
    return torch.rand(shape, requires_grad=True)


def global_light(batch, side):
    return normals(batch, side), random(batch, 27)


def per_pixel_light(batch, side):
    return normals(batch, side), random(batch, 27, side, side)


def everything(batch, side):
    coarse = random(batch, 27, side // 4, side // 4)
    return *global_light(batch, side), coarse, random(batch, 3, side, side)


@cache
def harmonics():
    import sphericart

    return sphericart.SolidHarmonics(2)


def sphericart_shade(normals, global_sh):
    """sphericart evaluates the basis, in the same order, and a matrix product applies the light."""
    points = normals.permute(0, 2, 3, 1).reshape(-1, 3).contiguous()
    basis = torch.from_numpy(harmonics().compute(points.numpy())).view(len(normals), -1, 9)
    light = global_sh.unflatten(1, (-1, 9)) * torch.tensor([LAMBERT[order] for order in ORDERS])
    return (light @ basis.mT).unflatten(2, normals.shape[2:])


def cases(name, inputs, call, **options):
    ops = {"fastps": partial(call, sh_shade), "eager": partial(call, reference.sh_shade)}
    sizes = (1, 128), (16 if torch.cuda.is_available() else 2, 1024)  # it takes more to keep a GPU busy
    return [
        OpCase(name, f"{batch} x {side}²", partial(inputs, batch, side), small=side < 1024, **ops, **options)
        for batch, side in sizes
    ]


test_sh = op_benchmark(
    OpCase(
        "SH, fixed cost",
        "1 x 2²",
        partial(global_light, 1, 2),
        sh_shade,
        reference.sh_shade,
        small=True,
        eager_only=True,
    ),
    *cases(
        "SH, global light",
        global_light,
        lambda op, n, light: op(n, light),
        peers={"sphericart": Peer("sphericart", sphericart_shade, backward=False, gpu=False)},
    ),
    *cases("SH, per-pixel light", per_pixel_light, lambda op, n, light: op(n, None, light)),
    *cases("SH, global + coarse + albedo", everything, lambda op, *inputs: op(*inputs[:3], albedo=inputs[3])),
)
