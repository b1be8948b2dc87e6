import pytest

from fastps.errors import InputError
from fastps.io.meshes import read_obj

SQUARE = "v 0 0 0\nv 1 0 0 0.5 0.5 0.5\r\nv 1 1 0\nv 0 1 0 # a corner\nvn 0 0 1\n"


@pytest.mark.parametrize("face", ["f 1 2 3 4", "f 1/1/1 2/2/1 3/3/1 4/4/1", "f\t-4//1 -3//1 -2//1 -1//1"])
def test_polygons_become_triangles(tmp_path, face):
    (tmp_path / "a.obj").write_text(SQUARE + face)
    vertices, faces = read_obj(tmp_path / "a.obj")
    assert vertices.tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
    assert faces.tolist() == [[0, 1, 2], [0, 2, 3]]


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("", "no faces"),
        ("f 1 2 5", "does not exist"),
        ("v 1 2", "not a readable"),
        ("v nan 0 0\nf 1 2 3", "finite"),
    ],
)
def test_a_damaged_mesh_is_named(tmp_path, ending, message):
    (tmp_path / "a.obj").write_text(SQUARE + ending)
    with pytest.raises(InputError, match=message):
        read_obj(tmp_path / "a.obj")
