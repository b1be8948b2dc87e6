import numpy as np
import pytest
import torch
from plyfile import PlyData

import fastps


def test_faces_turn_to_the_camera_and_bridge_no_hole(surfaces):
    normals, _, mask = surfaces.render(surfaces.SMOOTH["hills with a hole"], 300)
    mesh = fastps.mesh(normals, pixel_size=0.5)
    columns, rows = (
        np.rint(149.5 + sign * mesh.vertices[:, axis] * 2).astype(int) for axis, sign in enumerate((1, -1))
    )
    np.testing.assert_array_equal(
        mesh.vertices[:, 2], fastps.height_map(normals, pixel_size=0.5)[rows, columns]
    )
    assert mask[rows, columns].all()
    assert len(np.unique(mesh.faces)) == len(mesh.vertices) == mask.sum()

    a, b, c = mesh.vertices[mesh.faces].swapaxes(0, 1)
    np.testing.assert_array_equal(np.cross(b - a, c - a)[:, 2], 0.25)  # half a pixel each, anticlockwise
    edges = np.sort(mesh.faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)) @ [1 << 32, 1]
    assert len(mesh.vertices) - len(np.unique(edges)) + len(mesh.faces) == 0  # Euler's count for one hole


@pytest.mark.parametrize("name", ["tent", "tear"])
def test_no_face_bridges_a_step(surfaces, name):
    normals, truth, _ = surfaces.render(surfaces.STEPPED[name], 120, turn=0.3)
    mesh = fastps.mesh(normals)
    assert np.abs(np.diff(truth)).max() > 20
    assert np.ptp(mesh.vertices[mesh.faces][..., 2], axis=1).max() < 5
    assert len(mesh.faces) > 0.97 * 2 * 119**2


def test_the_ply_file_holds_the_mesh_and_its_colours(tmp_path):
    albedo = np.zeros((3, 4, 3), np.float32)
    albedo[0, 1] = 0.5, 0.25, 0
    mesh = fastps.mesh(torch.tensor([0.0, 0.6, 0.8]).expand(3, 4, 3), albedo=albedo)
    mesh.save(tmp_path / "a.ply", unit="µm")
    ply = PlyData.read(tmp_path / "a.ply")
    vertices = np.array(ply["vertex"].data.tolist())
    np.testing.assert_array_equal(vertices, torch.cat([mesh.vertices, mesh.colours], dim=1))
    np.testing.assert_array_equal(np.stack(ply["face"]["vertex_indices"]), mesh.faces)
    assert vertices[:2, 3:].tolist() == [[0, 0, 0], [255, 188, 0]]


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1)])
def test_a_surface_without_area_has_an_empty_mesh(tmp_path, size):
    fastps.mesh(np.ones((*size, 3))).save(tmp_path / "a.ply")
    assert [len(element.data) for element in PlyData.read(tmp_path / "a.ply")] == [0, 0]


def test_a_mesh_is_not_saved_under_another_format_s_name(tmp_path):
    with pytest.raises(fastps.InputError, match="must end in"):
        fastps.mesh(np.tile([0.0, 0, 1], (2, 2, 1))).save(tmp_path / "a.obj")
