"""Whole runs of `fastps reconstruct`: many small captures, very large ones, and those with nothing to do."""

import json
import os
import shutil
import statistics
import time

import imagecodecs
import numpy as np
import pytest

import fastps
from benchmarks.bench_lstsq import with_numpy
from benchmarks.harness.commands import run_fastps
from fastps.batch.resources import Resources
from fastps.io.curves import SRGB, encode_srgb
from fastps.io.writers.encoding import quantize
from fastps.stereo.outputs.writing import write_reconstruction

long = pytest.mark.long_benchmark
CLOCK = "from benchmarks.harness import step_clock; step_clock.install()"
SMALL = (480, 640)


def make_capture(folder, size, count):
    """Colour JPEGs of a bumpy, mottled surface, with noise. A large one repeats a small one."""
    rng = np.random.default_rng(0)
    turns = np.arange(count) * 2.4
    lights = np.stack([np.cos(turns), np.sin(turns), np.linspace(0.8, 2.5, count)], axis=1)
    lights /= np.linalg.norm(lights, axis=1, keepdims=True)
    y, x = np.mgrid[: min(size[0], SMALL[0]), : min(size[1], SMALL[1])].astype(np.float32)
    normals = np.dstack([np.sin(x / 9 + np.sin(y / 23)), np.cos(y / 13) * np.sin(x / 41), np.full_like(x, 2)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    albedo = 0.5 + 0.25 * np.sin(np.dstack([x / 31, (x + y) / 17, y / 47]))
    folder.mkdir(parents=True)
    np.savetxt(folder / "light_directions.txt", lights)
    for index, light in enumerate(lights):
        linear = albedo * (normals @ light).clip(0)[..., None] + rng.normal(0, 0.004, albedo.shape)
        tile = quantize(encode_srgb(linear.clip(0, 1)))
        frame = np.pad(tile, ((0, size[0] - len(x)), (0, size[1] - x.shape[1]), (0, 0)), "wrap")
        (folder / f"{index}.jpg").write_bytes(imagecodecs.jpeg8_encode(frame, 92))
    return folder


def make_batch(folder, number, size, count):
    first = make_capture(folder / "0", size, count)
    for index in range(1, number):
        shutil.copytree(first, folder / str(index), copy_function=os.link)
    return folder


@pytest.fixture
def work(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # gigabytes


def plain_loop(captures, output):
    """Seconds a capture, without start-up. It borrows fastps's writers, to give the very same files."""
    table = SRGB.table(np.dtype(np.uint8))
    start = time.perf_counter()
    for folder in captures:
        lights = np.loadtxt(folder / "light_directions.txt", np.float32)
        files = sorted(folder.glob("*.jpg"), key=lambda file: int(file.stem))
        stored = np.stack([imagecodecs.jpeg8_decode(file.read_bytes()) for file in files])
        normals, albedo = with_numpy(lambda *system: np.linalg.lstsq(*system)[0], table[stored], lights)
        capture = fastps.Capture(lights, np.ones(stored.shape[1:3], bool), stored, stored_curve=SRGB)
        result = fastps.Reconstruction(np.ascontiguousarray(normals), albedo, None, None, "lstsq")
        write_reconstruction(output / folder.name, capture, result, threads=1)
    return (time.perf_counter() - start) / len(captures)


@pytest.mark.parametrize("method", ["lstsq", pytest.param("refine", marks=long)])
def test_many_captures(record, work, method):
    captures, cores = make_batch(work / "captures", 200, SMALL, 12), Resources().cores
    options = ("--method", method, "--device", "cpu")
    run_fastps("reconstruct", captures / "0", "-o", work / "warm", *options)
    start = run_fastps("--help", probe="from fastps.cli.startup import *; import_torch()").processor_seconds
    usage = run_fastps("reconstruct", captures, "-o", work / "out", *options, probe=CLOCK)
    inside = float(usage.printed.split()[-1])
    figures = {
        "Time": f"{usage.seconds:.1f} s",
        "Processor time outside decoding, method and encoding": f"{1 - inside / usage.processor_seconds:.1%}",
        "Cores busy": f"{usage.processor_seconds / usage.seconds / cores:.1%} of {cores}",
    }
    if method == "lstsq":
        figures["Of all processor time, starting Python and PyTorch"] = (
            f"{start / usage.processor_seconds:.1%}"
        )
        plain = 200 * plain_loop(sorted(captures.iterdir())[:20], work / "plain")
        figures["Speed against a plain loop"] = f"{plain / usage.seconds:.1f}x"
        rerun = median_seconds("reconstruct", captures, "-o", work / "out", *options)
        figures["A rerun that finds all finished"] = f"{rerun:.2f} s"
    record(f"200 captures of 0.3 MP, 12 JPEGs, `{method}`", figures)


def median_seconds(*arguments):
    return statistics.median(run_fastps(*arguments).seconds for _ in range(5))


def test_start(record, work):
    rerun = ("reconstruct", make_capture(work / "capture", (64, 64), 12), "-o", work / "out")
    run_fastps(*rerun)
    record("`fastps --help`", {"Time": f"{median_seconds('--help'):.2f} s"})
    record("A rerun that finds its capture finished", {"Time": f"{median_seconds(*rerun):.2f} s"})


def run_large(work, size, count):
    """The command's usage, and the seconds a megapixel that its report tells, which leave out start-up."""
    capture = make_capture(work / str(size[0]), size, count)
    usage = run_fastps("reconstruct", capture, "-o", work / "out", "--device", "cpu")
    report = json.loads((work / "out" / capture.name / "report.json").read_text())
    figures = {"Time": f"{usage.seconds:.0f} s", "Peak memory": gigabytes(usage)}
    return figures, sum(report["seconds"].values()) / (size[0] * size[1] / 1e6)


def gigabytes(usage):
    return f"{usage.peak_bytes / 1e9:.2f} GB" if usage.peak_bytes else "unknown"


@long
def test_24_megapixels(record, work):
    (_, tenth), (figures, whole) = run_large(work, (1265, 1897), 48), run_large(work, (4000, 6000), 48)
    figures["Time a pixel, against 2.4 MP"] = f"{whole / tenth - 1:+.0%}"
    record("24 MP, 48 colour JPEGs, `refine`", figures)


@long
def test_100_megapixels(record, work):
    record("100 MP, 8 colour JPEGs, `refine`", run_large(work, (8660, 11548), 8)[0])


@long
def test_a_thousand_captures(record, work):
    hundred, thousand = (
        run_fastps(
            "reconstruct", make_batch(work / str(number), number, (96, 128), 12), "-o", work / f"out{number}"
        )
        for number in (100, 1000)
    )
    figures = {"Time": f"{thousand.seconds:.0f} s", "Peak memory": gigabytes(thousand)}
    if hundred.peak_bytes:
        figures["Peak memory, against 100 captures"] = f"{thousand.peak_bytes / hundred.peak_bytes - 1:+.1%}"
    record("1,000 captures of 128 x 96, 12 JPEGs, `refine`", figures)
