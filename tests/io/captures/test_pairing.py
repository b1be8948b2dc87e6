"""No layout may put a frame under another frame's light."""

import unicodedata

import numpy as np
import pytest

import fastps

SHUFFLED = [7, 2, 11, 0, 5, 9, 1, 10, 3, 8, 6, 4]


@pytest.mark.parametrize(
    "spell",
    [
        str,
        str.upper,
        lambda name: name.replace(".png", ".CR2"),
        lambda name: name.removesuffix(".png"),
        lambda name: rf"C:\Users\J. Doe\RTI, 2.0 a\jpeg-exports\{name}",
        lambda name: f'"/Volumes/My Disk/{name}"',
        lambda name: unicodedata.normalize("NFD", name),
    ],
)
def test_rows_find_their_frames_in_any_order_and_spelling(lab, spell):
    names = lab.frames("c/münze 2 {}.png")
    lab.lp("c/dirs.lp", [spell(name) for name in names], SHUFFLED)
    assert lab.load().source["paired"] == "by name"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(".", ",").replace(",png", ".png").replace(" ", "\t"),
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(".", ",").replace(",png", ".png").replace(" ", ";"),
        lambda text: text.partition("\n")[2],
        lambda text: "file x y z\n" + text.replace("\n", " # checked against a0.png\n"),
    ],
)
@pytest.mark.parametrize("name", ["c/DIRS.LP", "c/lights.csv"])
def test_named_rows_as_people_save_them(lab, name, save):
    lab.text(name, save("12\n" + lab.rows(lab.frames("c/a{}.png"), SHUFFLED)))
    lab.load()


def test_names_may_stand_in_any_column(lab):
    names = lab.frames("c/shot {}.png")
    rows = [f"{k},{lab.lights[k, 2]},{names[k]},{lab.lights[k, 0]},{lab.lights[k, 1]}" for k in SHUFFLED]
    lab.text("c/lights.csv", "\n".join(["id,Light Z,file,Light X,Light Y", *rows]))
    lab.load()


@pytest.mark.parametrize("label", ["{}", "shot_{}"])
def test_rows_that_a_spreadsheet_has_sorted_go_by_their_label(lab, label):
    lab.frames("c/shot_{}.png", range(1, 13))
    rows = [f"{x},{y},{z},{label.format(k + 1)}" for k in SHUFFLED for x, y, z in [lab.lights[k]]]
    lab.text("c/lights.csv", "\n".join(["x,y,z,LED", "m,m,m,-", *rows]))
    lab.load()


def test_a_row_past_the_count_may_name_an_absent_image(lab):
    lab.text("c/dirs.lp", "11\n" + lab.rows([*lab.frames("c/{}.png", range(11)), "11.png"]))
    assert "line 13" in lab.load(expected=range(11)).notes[0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("12\n", "11\n", 1), "line 1: announces 11 rows, but 12 follow"),
        (lambda text: text.replace("12\n", "13\n", 1), "line 1: announces 13 rows, but 12 follow"),
        (lambda text: text.replace("a5.", "a55."), "line 7: there is no image 'a55.png'"),
        (lambda text: text.replace("a5.png", "A4.jpg"), "line 7: 'a4.png' is already on line 6"),
        (lambda text: text.replace("a5.png", ""), "line 7: has no name"),
        (lambda text: text + "a3.png 0 1", "line 14: has 2 values, but line 2 has 3"),
    ],
)
def test_other_disagreements_name_the_line(lab, edit, message):
    lab.text("c/dirs.lp", edit("12\n" + lab.rows(lab.frames("c/a{}.png"))))
    lab.refuses(f"dirs.lp, {message}")


def test_frames_without_a_row_are_left_out_and_named(lab):
    lab.lp("c/dirs.lp", lab.frames("c/a{}.png"), range(1, 12))
    assert "a0.png" in lab.load(expected=range(1, 12)).notes[0]


@pytest.mark.parametrize("numbers", [range(12), range(1, 13), [*range(95, 100), *range(103, 110)]])
def test_a_rig_serves_frames_of_other_names(lab, numbers):
    rig = lab.lp("rig/lights.lp", [f"./{name}" for name in lab.frames("rig/chrome.{}.png")], SHUFFLED)
    lab.frames("c/gray.{}.png", numbers)
    lab.image("c/gray.mask.png")
    capture = lab.load(lights=rig)
    assert all(name.startswith("gray") for name in capture.names)
    assert capture.source["mask"].endswith("gray.mask.png")


def test_a_rig_that_matches_only_some_names_is_refused(lab):
    lab.frames("c/{}.png", range(1, 13))
    lab.refuses("line 2: there is no image '0.png'", lights=lab.lp("rig.lp", [f"{k}.png" for k in range(12)]))


def test_a_smaller_rig_with_the_same_names_is_refused(lab):
    rig = lab.lp("rig.lp", lab.frames("c/{}.png")[:8])
    lab.refuses("rig.lp: has no row for 8.png", lights=rig)


def test_a_rig_that_skips_other_numbers_than_the_frames_is_refused(lab):
    lab.frames("c/b{}.png", [*range(5), *range(6, 13)])
    lab.refuses(
        "line 7: no frame has the number of 'a5.png'", lights=lab.lp("r.lp", [f"a{k}.png" for k in range(12)])
    )


def test_words_pair_by_name_and_never_by_the_alphabet(lab):
    sides = ["right", "top", "left", "bottom"]
    lab.frames("c/part_{}.png", sides)
    lab.load(expected=range(4), lights=lab.lp("rig.lp", [f"ball_{side}.png" for side in sides]))
    lab.refuses("do not tell which row", lights=lab.text("rig.txt", lab.rows(order=range(4))))


@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [
        ("c/IMG_{:04}.jpg", [*range(9995, 10000), *range(1, 8)]),
        ("c/{}.png", "abcdefghijkl"),
        ("c/{}.png", [f"ring {ring} led {led}" for ring in "AB" for led in range(7, 13)]),
        ("c/white mask {}.png", range(12)),
    ],
)
def test_unnamed_rows_follow_the_shooting_order(lab, pattern, numbers):
    lab.frames(pattern, numbers)
    lab.text("c/lights.txt", lab.rows())
    assert lab.load().source["mask"] is None


def test_other_images_are_not_taken_for_frames(lab):
    lab.frames("c/a{}.png")
    lab.frames("c/a{}_thumb.jpg")
    lab.frames("c/a{}.jpg", range(11, -1, -1))
    for name in ("normals.png", "Normal_gt.png", "lights.check.png", "._a1.png", "ref.jpg", "overview.png"):
        lab.image(f"c/{name}")
    lab.text("c/lights.txt", lab.rows())
    assert "overview.png" in lab.load().notes[0]


@pytest.mark.parametrize("stray", ["overview.png", "a3 copy.png"])
def test_a_stray_image_does_not_stand_in_for_a_lost_frame(lab, stray):
    lab.frames("c/a{}.png", range(11))
    lab.image(f"c/{stray}")
    lab.text("c/lights.txt", lab.rows())
    lab.refuses(f"names such as {stray}")


def test_a_pattern_chooses_between_two_series(lab):
    lab.frames("c/left{}.png")
    lab.frames("c/right{}.png", range(11, -1, -1))
    lab.image("c/right_mask.png")
    lab.text("c/lights.txt", lab.rows())
    lab.refuses("has 12 lights, but .* 24 images")
    assert lab.load(frames="LEFT*").source["mask"] is None


def test_two_light_files_must_agree(lab):
    names = lab.frames("c/a{}.png")
    lab.lp("c/one.lp", names)
    lab.lp("c/shuffled.lp", names, SHUFFLED)
    lab.lp("c/another capture.lp", ["x.png", "y.png", "z.png"])
    lab.load()
    lab.lp("c/two.lp", names[::-1])
    lab.refuses("one.lp and two.lp give different lights")


@pytest.mark.parametrize("named", [False, True])
def test_a_folder_s_intensities_stay_with_its_frames(lab, named):
    names = lab.frames("c/a{}.png")
    rows = [f"{names[k]} {k + 1}" for k in SHUFFLED] if named else map(str, range(1, 13))
    lab.text("c/light_intensities.txt", "\n".join(rows))
    capture = lab.load(lights=lab.lp("rig.lp", names, SHUFFLED[::-1]))
    np.testing.assert_allclose(capture.images, 10 / 255, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"subset": "1-3, 12"}, [0, 1, 2, 11]),
        ({"subset": [0, 4, -1]}, [0, 4, 11]),
        ({"subset": "a1*,A3", "skip": "a10.png"}, [1, 3, 11]),
        ({"skip": "1 2"}, range(2, 12)),
    ],
)
def test_subsets(lab, options, expected):
    lab.lp("c/dirs.lp", lab.frames("c/a{}.png"))
    lab.load(expected=expected, **options)


@pytest.mark.parametrize(
    ("subset", "message"),
    [("0-5", "count from 1 to 12"), ("b1", "no frame has"), ("1,2", "2 frames are left")],
)
def test_impossible_subsets(lab, subset, message):
    lab.lp("c/dirs.lp", lab.frames("c/a{}.png"))
    lab.refuses(message, subset=subset)


def test_a_few_strays_do_not_outvote_a_subject_called_white(lab):
    lab.frames("c/white_vase_{}.png")
    lab.text("c/lights.txt", lab.rows())
    for name in ("setup", "label", "scale"):
        lab.image(f"c/{name}.jpg")
    lab.load()


def test_a_subject_called_dark_may_be_lit_from_named_sides(lab):
    sides = ("top", "left", "bottom", "right")
    lab.frames("c/dark_tile_{}.png", sides)
    lab.load(expected=range(4), lights=lab.lp("rig.lp", [f"ball_{side}.png" for side in sides]))


def test_images_passed_over_for_their_names_are_named_where_it_matters(lab):
    lab.text("c/lights.txt", lab.rows())
    lab.frames("c/white_{}.png")
    lab.frames("c/coin_{}.png")
    assert "left out white_0.png" in lab.load().notes[0]
    (lab.root / "c/coin_3.png").unlink()
    lab.refuses("has 11 images .*not counting white_0.png")


@pytest.mark.parametrize("skip", ["003-004", "4,5", ["003.png", "004"], np.isin(range(12), [3, 4])])
def test_padded_numbers_are_those_in_the_names_and_skipped_frames_are_named(lab, skip):
    lab.text("c/lights.txt", lab.rows(lab.frames("c/{:03}.png")))
    capture = lab.load(expected=[0, 1, 2, *range(5, 12)], skip=skip)
    assert capture.notes == ("skipping 003.png, 004.png",)


def test_a_pixel_size_for_heights_does_not_change_the_lights(lab):
    lab.text("c/light_directions.txt", lab.rows(lab.frames("c/{}.png")))
    positions = lab.text("c/light_positions.txt", lab.rows())
    capture = lab.load(pixel_size=0.1)
    assert capture.near is None
    assert "--positions" in capture.notes[0]
    assert lab.load(pixel_size=0.1, positions=positions).near


def test_an_empty_column_does_not_shift_the_headings(lab):
    rows = lab.rows(lab.frames("c/{}.png")).replace(" ", ",").replace("\n", ",\n")
    lab.text("c/lights.csv", f"name,x,y,z,intensity\n{rows}")
    lab.refuses("line 2: has 4 values, but the header has 5")


def test_options_take_plain_python_values(lab):
    lab.frames("c/{}.png", range(3))
    capture = fastps.load_capture(lab.root / "c", slants=60, tilts=[0, 120, 240], curve=2.2)
    np.testing.assert_allclose(capture.lights[:, 2], 0.5)
    assert str(capture.stored_curve) == "gamma 2.2"
    lab.refuses("lights: expected a path", lights=lab.lights)


def test_positions_that_are_read_as_directions_are_pointed_out(lab):
    lab.frames("c/{}.png")
    np.savetxt(lab.root / "c/leds.txt", 200 * lab.lights)
    assert "give leds.txt with --positions" in lab.load().notes[0]
