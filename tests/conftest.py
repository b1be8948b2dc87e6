"""Every set of kernels that this machine can run, and a small capture with a known answer."""

import os
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fastps.io.writers.encoding import quantize, write_image
from fastps.ops.native import kernels
from fastps.ops.op import Kernel

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
BACKENDS = kernels.instruction_sets() + DEVICES[1:]
if DEVICES == ["cpu"] and find_spec("triton"):
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported
    BACKENDS.append("interpreter")


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(params=kernels.instruction_sets())
def instruction_set(request):
    best = kernels.instruction_set()
    kernels.use_instruction_set(request.param)
    yield
    kernels.use_instruction_set(best)


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    """The device to use, with one instruction set, or Triton's interpreter, behind "cpu"."""
    best = kernels.instruction_set()
    if request.param == "interpreter":
        callspec = request.node.callspec
        if callspec.params.get("dtype") == torch.bfloat16:
            pytest.skip("Triton's interpreter does not round to bfloat16 as a GPU does")
        for kernel in Kernel.instances:
            monkeypatch.setattr(kernel, "cpu", lambda *args, kernel=kernel: kernel.triton(*args))
    elif request.param != "cuda":
        kernels.use_instruction_set(request.param)
    yield "cuda" if request.param == "cuda" else "cpu"
    kernels.use_instruction_set(best)


@pytest.fixture
def matte():
    """A tinted Lambertian cap, 31 x 24, that all six lights reach everywhere: least squares is exact."""
    y, x = np.meshgrid(np.linspace(0.4, -0.3, 24), np.linspace(-0.4, 0.4, 31), indexing="ij")
    normals = np.dstack([x, y, np.sqrt(1 - x * x - y * y)])
    albedo = (0.6 + 0.3 * x)[..., None] * [0.9, 0.7, 0.5]
    tilt, slant = np.radians([[0, 70, 130, 190, 245, 310], [40, 30, 45, 35, 42, 25]])
    lights = np.stack([np.cos(tilt) * np.sin(slant), np.sin(tilt) * np.sin(slant), np.cos(slant)], axis=1)
    return SimpleNamespace(
        images=np.einsum("kn,hwn,hwc->khwc", lights, normals, albedo),
        lights=lights,
        intensities=np.linspace(0.6, 1.4, 18).reshape(
            6, 3
        ),  # not in `images`; only the folder's files have them
        mask=np.hypot(x, y) < 0.35,
        normals=normals,
        albedo=albedo,
    )


@pytest.fixture
def capture_folder(matte, tmp_path):
    """`matte` in the DiLiGenT layout, with 16-bit frames 7.png to 12.png."""
    from scipy.io import savemat

    pytest.importorskip("imagecodecs")
    folder = tmp_path / "captures" / "pot"
    folder.mkdir(parents=True)
    names = [f"{number}.png" for number in range(7, 13)]
    for name, image, intensity in zip(names, matte.images, matte.intensities, strict=True):
        write_image(folder / name, quantize(image * intensity, np.uint16))
    write_image(folder / "mask.png", quantize(matte.mask))
    (folder / "filenames.txt").write_text("\n".join(names))
    np.savetxt(folder / "light_directions.txt", matte.lights)
    np.savetxt(folder / "light_intensities.txt", matte.intensities)
    savemat(folder / "Normal_gt.mat", {"Normal_gt": matte.normals})
    return folder


@pytest.fixture
def run(capsys):
    """Runs the command line, and returns its status, output and errors."""
    from fastps.cli.app import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
