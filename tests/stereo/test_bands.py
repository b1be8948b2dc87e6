"""Captures solved in bands, together, and from several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastps
from fastps.evaluation.metrics import angular_error
from fastps.stereo import learned
from fastps.stereo.methods import LEARNED, METHODS
from fastps.stereo.networks import load_network
from fastps.synth.card import render_card
from fastps.weights import Record, save_weights


@pytest.mark.parametrize("distance", [None, 3])
@pytest.mark.parametrize("method", METHODS)
def test_bands_equal_the_whole_under_any_memory_bound(method, distance):
    scene = render_card(6, (150, 24), distance=distance and 6 * distance)
    scene.images[1] = 0
    mask = np.ones((150, 24), bool)
    mask[:7] = mask[40:115] = mask[-3:] = False
    given = {"mask": mask, "dark": 0.01 * scene.images[0]}
    solve = fastps.Reconstructor(scene.lights, method=method, flat=bool(distance))
    if method in LEARNED:
        solve._solver.tile = 40
    whole = solve(scene.images, **given)
    np.testing.assert_array_equal(whole.normals.any(2), mask)
    for memory, most_rows in ((None, 150), (100_000, 8)):
        rows, bands = zip(*solve.in_bands(scene.images, memory, **given), strict=True)
        assert [each.start for each in rows] == [0, *(each.stop for each in rows[:-1])]
        assert max(len(band.normals) for band in bands) <= most_rows
        for name in ("normals", "albedo", *["uncertainty"] * (method == "refine")):
            np.testing.assert_array_equal(
                np.vstack([getattr(band, name) for band in bands]), getattr(whole, name)
            )
        assert {band.suspect_frames for band in bands} == {whole.suspect_frames} != {()}


def test_mapped_frames_are_released_between_samples_and_between_bands(monkeypatch):
    scene, events = render_card(6), []
    capture = fastps.Capture(scene.lights, np.ones((56, 72), bool), scene.images)
    expected = fastps.reconstruct(capture)
    monkeypatch.setattr("fastps.arrays.frames._SAMPLED_AT_ONCE", 1)
    monkeypatch.setattr(fastps.Capture, "release", lambda _: events.append("release"))
    for rows, band in fastps.Reconstructor.for_capture(capture).in_bands(capture, 400_000):
        events.append("band")
        np.testing.assert_array_equal(band.normals, expected.normals[rows])
    assert events.index("band") > 2 * 6
    assert events.count("band") > 1
    assert "band band" not in " ".join(events)


@pytest.mark.parametrize("method", METHODS)
def test_captures_solved_together_equal_those_solved_alone(method, monkeypatch):
    scenes = [
        render_card(6, size, relief=0.1 * index) for index, size in enumerate([(24, 30)] * 4 + [(9, 9)])
    ]
    scenes[1].images[0] = 0
    scenes[2].images[3] *= 1.2
    captures = [fastps.Capture(each.lights, each.normals[..., 0] < 0.15, each.images) for each in scenes]
    solve = fastps.Reconstructor(scenes[0].lights, method=method)
    alone, sizes = [solve(capture) for capture in captures], []
    if method in LEARNED:
        predict = solve._solver.network.predict
        monkeypatch.setattr(
            solve._solver.network, "predict", lambda *a: sizes.append(len(a[0])) or predict(*a)
        )
    for one, other, capture in zip(alone, solve.together(captures), captures, strict=True):
        assert angular_error(one.normals, other.normals)[capture.mask].mean() < 0.05
        np.testing.assert_allclose(one.albedo, other.albedo, atol=0.005)
        assert one.suspect_frames == other.suspect_frames
    assert sizes == ([3, 1, 1] if method in LEARNED else [])


@pytest.mark.parametrize("method", METHODS)
def test_threads_share_a_reconstructor(method):
    stacks = [render_card(6, (24, 30), relief=0.1 * index).images for index in range(6)]
    solve = fastps.Reconstructor(render_card(6).lights, method=method)
    with ThreadPoolExecutor(3) as pool:
        for images, result in zip(stacks, list(pool.map(solve, stacks)), strict=True):
            np.testing.assert_allclose(result.normals, solve(images).normals, atol=1e-6)


def test_a_model_loads_once_and_again_when_its_file_changes(tmp_path, monkeypatch):
    scene, file, loads = render_card(4, (8, 8)), tmp_path / "weights", []
    monkeypatch.setattr(learned, "load_network", lambda *given: loads.append(given) or load_network(*given))
    tensors, results = load_network("refine").state_dict(), []
    for _ in range(2):
        save_weights(file, tensors, Record("refine", {"configuration": "compact"}))
        results += [fastps.reconstruct(scene.images, scene.lights, weights=file).normals for _ in range(2)]
        tensors["passes.3.correction.bias"] += 1
    assert len(loads) == 2
    assert angular_error(results[0], results[2]).mean() > 5
    with pytest.raises(fastps.InputError, match="absent"):
        fastps.Reconstructor(scene.lights, weights=tmp_path / "absent")
