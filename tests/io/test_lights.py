import numpy as np
import pytest

from fastps import InputError
from fastps.io.lights.checks import read_lights
from fastps.io.lights.files import read_intensity_rows

LIGHTS = [[0.6, 0, 0.8], [0, 0.6, 0.8], [-0.6, 0, 0.8], [0, -0.8, 0.6]]
CLEAN = "0.6 0 0.8\n0 0.6 0.8\n-0.6 0 0.8\n0 -0.8 0.6\n"


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "lights.txt").write_bytes(text.encode(encoding))
    return tmp_path / "lights.txt"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n\n").replace(" ", "\t"),
        CLEAN.replace(" ", ","),
        CLEAN.replace(" ", ", "),
        CLEAN.replace(" ", ";").replace(".", ",") + ";;\n",
        CLEAN.replace(".", ","),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        "4\n" + CLEAN,
        "Dome 2\n# measured in May\nx y z\n" + CLEAN.replace("\n", " # ok\n"),
        '"0,6","0","0,8"\n"0","0,6","0,8"\n"-0,6","0","0,8"\n"0","-0,8","0,6"',
        "lz,lx,ly\n0.8,0.6,0\n0.8,0,0.6\n0.8,-0.6,0\n0.6,0,-0.8",
        "0.6 0 -0.6 0\n0 0.6 0 -0.8\n0.8 0.8 0.8 0.6",
        "index,light_x,light_y,light_z,note\n" + "".join(f"7,{x},{y},{z},ok\n" for x, y, z in LIGHTS),
        str(np.array(LIGHTS)),
        "x,0.6,0,-0.6,0\nz,0.8,0.8,0.8,0.6\ny,0,0.6,0,-0.8",
        "z,x,y,note\n" + "".join(f"{z},{x},{y},\n" for x, y, z in LIGHTS),
        "4\n0.6 0 -0.6 0\n0 0.6 0 -0.8\n0.8 0.8 0.8 0.6",
        ",y [m],x [m],z [m]\n" + "".join(f"{k},{y},{x},{z}\n" for k, (x, y, z) in enumerate(LIGHTS)),
        "".join(f"{k + 1} {x} {y} {z}\n" for k, (x, y, z) in enumerate(LIGHTS)),
        "Tilt (°);Slant (°)\n0;36,869898\n90;36,869898\n180;36,869898\n-90;53,130102",
        "azimuth elevation\n0 53.130102\n90 53.130102\n180 53.130102\n270 36.869898",
        "Slants: 36.869898 36.869898 36.869898 53.130102\nTilts: 0 90 180 270",
        "36.869898 0\n36.869898 90\n36.869898 180\n53.130102 270",
        "6e1 0 8E+1\n0 .3 .4\n-3 0 +4\n0 -4. 3",
    ],
)
def test_light_files_as_people_save_them(tmp_path, text):
    np.testing.assert_allclose(read_lights(saved(tmp_path, text)), LIGHTS, atol=1e-7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no rows"),
        (CLEAN + "0 1", "line 5: has 2 values, but line 1 has 3"),
        (CLEAN + "0 O 1", "line 5: 'O' is not a number"),
        (CLEAN + "\n0 nan 1", "line 6: .* not finite"),
        (CLEAN + "0 0 0", "line 5: .* zero"),
        (CLEAN.replace("-0.6", "(0.6)"), r"line 3: '\(0.6\)' is not a number"),
        ("#DIV/0! 0 1\n" + CLEAN, "line 1: '#DIV/0!' is not a number"),
        ("40 0\n45 30\n50 60\n40 90", "line 1: has 2 values; .* header"),
        (CLEAN.replace("\n", " 1\n"), "line 1: has 4 values; .* header"),
        ("slant tilt\n0.7 0\n0.7 2.1\n0.7 4.2", "radians"),
        ("slant tilt\n0 40\n120 40\n240 40", "line 3: 120, 40 is not a slant"),
        ("0 0 1\n" * 5000, "5000 lights is past the limit"),
        ("slant tilt\nn/a 0\n40 90\n40 180\n40 270", "line 2: 'n/a' is not a number"),
        ("x y z\n" + CLEAN.replace("\n", " 1\n"), "line 2: has 4 values, but the header has 3"),
        ("0 1\n" + CLEAN, "line 1: has 2 values, but line 2 has 3"),
        ("5\n" + CLEAN, "line 1: announces 5 rows, but 4 follow"),
        ("0.71 0.00 0.71\n0.00 0.71 0.71\n0.41 0.41 0.82\n0.58 0.22 0.79", "one plane"),
    ],
)
def test_bad_light_files_name_the_line(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"lights\.txt.*{message}"):
        read_lights(saved(tmp_path, text))


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_lights(saved(tmp_path, CLEAN, "utf-16"))


@pytest.mark.parametrize(
    "text",
    ["1\n1.5\n2\n2.5", "1\n1,5\n2\n2,5", "1 1.5 2 2.5", "4\n1\n1.5\n2\n2.5", "1,1.0\n2,1.5\n3,2.0\n4,2.5"],
)
def test_one_intensity_a_light(tmp_path, text):
    assert read_intensity_rows(saved(tmp_path, text), 4).vectors == [[1], [1.5], [2], [2.5]]


def test_three_lights_are_columns_only_if_those_alone_have_unit_length(tmp_path):
    for lights in (LIGHTS[:3], np.transpose(LIGHTS[:3])):
        np.savetxt(tmp_path / "lights.txt", lights)
        np.testing.assert_allclose(read_lights(tmp_path / "lights.txt"), LIGHTS[:3], atol=1e-7)
