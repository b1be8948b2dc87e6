import json

import numpy as np
import pytest

import fastps
from fastps.evaluation import intrinsic
from fastps.evaluation.intrinsic_metrics import lmse, local_error, whdr
from fastps.io.writers.encoding import quantize, write_image


def judgements(points, comparisons):
    return {
        "intrinsic_points": [
            {"id": i, "x": x, "y": y, "opaque": opaque} for i, (x, y, opaque) in enumerate(points)
        ],
        "intrinsic_comparisons": [
            {"point1": a, "point2": b, "darker": darker, "darker_score": weight}
            for a, b, darker, weight in comparisons
        ],
    }


def test_local_error_equals_a_least_squares_fit_in_each_window():
    generator = np.random.default_rng(0)
    estimate, truth = generator.random((2, 47, 63, 3))
    mask = generator.random((47, 63)) > 0.3
    mask[:25, :25] = False
    missed = total = 0
    for top in range(0, 28, 10):
        for left in range(0, 44, 10):
            window = np.s_[top : top + 20, left : left + 20]
            a, b = (maps[window][mask[window]].mean(axis=1) for maps in (estimate, truth))
            missed += np.linalg.lstsq(a[:, None], b)[1].sum()
            total += b @ b
    assert local_error(estimate, truth, mask) == pytest.approx(missed / total)
    assert lmse((3 * truth, 0 * truth), (truth, truth), mask) == pytest.approx(0.5)


def test_whdr_on_a_worked_example():
    reflectance = np.array([[0.50, 0.54], [0.60, 0.10]])[..., None] * [0.5, 1, 1.5]
    points = [(0.2, 0.2, True), (0.7, 0.2, True), (0.2, 0.7, True), (1.0, 1.0, True), (0.2, 0.2, False)]
    comparisons = [
        (0, 1, "E", 1.0),  # 8% apart: right
        (0, 1, "1", 0.5),  # wrong
        (0, 2, "1", 2.0),  # 20% apart: right
        (2, 3, "E", 0.25),  # wrong
        (0, 3, "2", 1.25),  # right
        (4, 3, "1", 9.0),  # a mirror or a window
        (0, 3, None, 9.0),
        (0, 3, "1", None),
    ]
    assert whdr(reflectance, judgements(points, comparisons)) == pytest.approx(0.75 / 5)
    assert whdr(reflectance, judgements(points, comparisons[5:])) is None


def test_an_mit_object_whose_truth_is_our_own_result_scores_zero(tmp_path):
    image = quantize(np.random.default_rng(0).uniform(0.2, 0.5, (40, 50, 3)), np.uint16)
    mask = np.pad(np.ones((30, 40), bool), 5)
    parts = fastps.decompose(image, mask)
    normals = (parts.normals + 1) / 2
    normals[:20] = 0  # unknown
    truth = {
        "reflectance": parts.reflectance / 4,
        "shading": parts.shading.mean(axis=2) / 4,
        "normals": normals,
    }
    (tmp_path / "set/cup").mkdir(parents=True)
    for name, values in {"diffuse": image / 65535, "mask": mask, **truth}.items():
        write_image(tmp_path / f"set/cup/{name}.png", quantize(values.astype(float), np.uint16))
    scores = intrinsic.evaluate(tmp_path / "set", output=tmp_path / "out")
    assert scores.rows == {"cup": [pytest.approx(0, abs=1e-5), pytest.approx(0, abs=0.05)]}
    assert (tmp_path / "out/cup.png").is_file()


def test_iiw_photos_are_scored_by_their_judgement_files(tmp_path):
    assert not intrinsic.recognises(tmp_path)
    write_image(tmp_path / "7.png", np.full((20, 30, 3), 128, np.uint8))
    same_point = [(0, 0, "E", 3.0), (0, 0, "1", 1.0)]
    (tmp_path / "7.json").write_text(json.dumps(judgements([(0.5, 0.5, True)], same_point)))
    assert intrinsic.evaluate(tmp_path).rows == {"7.png": [25.0]}
    (tmp_path / "7.json").write_text("{}")
    with pytest.raises(fastps.InputError, match=r"7\.json"):
        intrinsic.evaluate(tmp_path)
