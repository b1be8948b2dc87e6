"""Runs every case on generated inputs, through the extension given on the command line."""

import sys
from importlib.util import module_from_spec, spec_from_file_location

import torch
from cases import LAYOUTS, all_cases, gradients, rearranged
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

kernels = sys.modules["fastps.ops._native"] = module_from_spec(
    spec_from_file_location("_native", sys.argv[1])
)
kernels.__spec__.loader.exec_module(kernels)

import fastps  # noqa: E402
from fastps.ops import sliding_window  # noqa: E402
from fastps.ops.checks import FLOATS  # noqa: E402

generated = settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
conditions = {
    "instruction_set": st.sampled_from(kernels.instruction_sets()),
    "dtype": st.sampled_from(FLOATS),
    "layout": st.sampled_from([torch.clone, torch.clone, *LAYOUTS.values()]),
    "size": st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 70)),
}


@generated
@given(**conditions, poison=st.sampled_from([0, torch.nan, torch.inf, -torch.inf, 1e30, -1e30, 1, -1, 3e9]))
def run_case(case, instruction_set, dtype, layout, size, poison):
    kernels.use_instruction_set(instruction_set)
    inputs = case.make(size, dtype)
    for tensor in inputs:
        tensor.detach()[torch.rand(tensor.shape) < 0.3] = torch.tensor(poison).to(tensor)
    inputs = rearranged(inputs, layout)
    out = case.op(*inputs)
    gradients(out, inputs, layout(out.detach()))


@generated
@given(**conditions, tile=st.integers(1, 40), overlap=st.floats(0, 0.7), batch_size=st.integers(5, 50))
def run_sliding_window(instruction_set, dtype, layout, size, tile, overlap, batch_size):
    kernels.use_instruction_set(instruction_set)
    image = layout(torch.rand(size[0], 2, *size[1:]).to(dtype))
    stride = tile - int(tile * overlap)
    sliding_window(layout, image, tile, stride, mask=torch.rand(size) < 0.05, batch_size=batch_size)


@settings(generated, max_examples=25)
@given(**conditions, method=st.sampled_from(["refine", "mosaic", "robust", "lstsq"]), is_near=st.booleans())
def run_stereo(instruction_set, dtype, layout, size, method, is_near):
    kernels.use_instruction_set(instruction_set)
    count, height, width = 3 * size[0], *size[1:]
    turn = torch.arange(count) * 2.4
    lights = torch.stack([turn.cos(), turn.sin(), torch.ones(count)], 1)
    rig = fastps.NearLights(100 * lights.numpy(), pixel_size=1) if is_near else lights
    images = layout(torch.rand(count, 3, height, width).to(dtype)).movedim(1, -1)
    mask = torch.rand(height, width) < 0.8
    mask[0, 0] = True
    result = fastps.reconstruct(images, rig, mask=mask, method=method, dark=images[0] / 9, screen=False)
    fastps.height_map(result.normals)


@settings(generated, max_examples=8)
@given(**conditions)
def run_photo(instruction_set, dtype, layout, size):
    kernels.use_instruction_set(instruction_set)
    photo = layout(torch.rand(1, 3, *size[1:]).to(dtype))[0].movedim(0, -1)
    parts = fastps.decompose(photo, torch.ones(size[1:]).triu() if size[0] > 1 else None)
    fastps.relight(parts.normals, photo, sh=parts.global_sh)


def overrun():
    """A deliberate fault, to show that the sanitizer is watching: the tiles lie beyond their storage."""
    tiles = torch.zeros(1, 1, 1, 8, 8)
    tiles.untyped_storage().resize_(16)
    kernels.stitch_tiles(torch.empty(1, 1, 8, 8), tiles, None, 8, 8, 8, 8)


for case in all_cases():
    run_case(case)
run_sliding_window()
run_stereo()
run_photo()
print("clean", flush=True)
overrun()
