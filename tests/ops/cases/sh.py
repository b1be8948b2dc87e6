"""`sh_shade` in the contract matrix."""

from functools import partial

import torch

from cases import Case
from fastps.ops.sh import CONVOLUTION, LAMBERT, reference, sh_shade


def case(name, arguments, channels, cells=None, bands=LAMBERT):
    def inputs(batch, height, width):
        shapes = {
            "normals": (3, height, width),
            "global_sh": (9 * channels,),
            "local_sh": (9 * channels, *(cells(height, width) if cells else (height, width))),
            "albedo": (channels, height, width),
        }
        return tuple(torch.randn(batch, *shapes[argument], dtype=torch.float64) / 2 for argument in arguments)

    def call(op, *tensors):
        return op(**dict(zip(arguments, tensors, strict=True)), bands=bands)

    return Case(name, op=partial(call, sh_shade), reference=partial(call, reference.sh_shade), inputs=inputs)


CASES = [
    case(
        "sh-coarse", ("normals", "global_sh", "local_sh", "albedo"), 3, lambda h, w: (h // 4 + 2, w // 3 + 2)
    ),
    case("sh-global", ("normals", "global_sh"), 3, bands=CONVOLUTION),
    case("sh-per-pixel", ("normals", "global_sh", "local_sh", "albedo"), 2),
    case("sh-finer-light", ("normals", "local_sh"), 1, lambda h, w: (h + 1, 2 * w + 1)),
]


def shade(normals=(2, 3, 4, 5), global_sh=(2, 27), local_sh=None, albedo=None, **options):
    tensors = [
        None if shape is None else torch.ones(shape) for shape in (normals, global_sh, local_sh, albedo)
    ]
    return partial(sh_shade, *tensors[:3], albedo=tensors[3], **options)


BAD_CALLS = [
    (shade(normals=(3, 4, 5)), ValueError, r"normals of shape \(B, 3, H, W\)"),
    (shade(normals=(2, 4, 5, 3)), ValueError, r"normals of shape \(B, 3, H, W\)"),
    (shade(global_sh=None), ValueError, "expected a light"),
    (shade(global_sh=(1, 27)), ValueError, "with B = 2"),
    (shade(global_sh=(2, 16)), ValueError, r"global_sh of shape \(B, 9C\)"),
    (shade(local_sh=(2, 27, 4)), ValueError, r"local_sh of shape \(B, 9C, h, w\)"),
    (shade(local_sh=(2, 9, 2, 2)), ValueError, "27 coefficients in local_sh"),
    (shade(local_sh=(2, 27, 0, 2)), ValueError, "at least 1 x 1"),
    (shade(albedo=(2, 1, 4, 5)), ValueError, r"albedo of shape .* \(2, 3, 4, 5\)"),
    (shade(bands=(1, 1)), ValueError, "three orders"),
    (shade(bands=torch.ones(3)), TypeError, "three numbers"),
    (lambda: sh_shade(torch.ones(1, 3, 2, 2), torch.ones(1, 9).double()), TypeError, "like normals"),
]


def huge(device):
    """The last of 129 channels of 4096² pixels lies past 2^31 elements, in the result and in its gradient."""
    random = partial(torch.rand, dtype=torch.bfloat16, device=device)
    normals = random(1, 3, 1, 4096).expand(-1, -1, 4096, -1)
    for keyword, light in ("global_sh", random(1, 129 * 9)), ("local_sh", random(1, 129 * 9, 64, 64)):
        results = []
        for channels in light[:, -9:].clone().requires_grad_(), light.requires_grad_():
            shading = sh_shade(normals, **{keyword: channels})
            gradient = torch.autograd.grad(shading, channels, shading.detach())[0]
            results.append((shading[:, -1].detach().clone(), gradient[:, -9:]))
            count = shading.numel()
            del shading
        assert count > 2**31
        torch.testing.assert_close(*results)
