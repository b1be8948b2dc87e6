import subprocess
import sys

import numpy as np
import pytest
import tifffile

from fastps.io.captures.discovery import find_captures
from fastps.io.captures.options import CaptureOptions
from fastps.io.captures.survey import survey_capture


def found(lab, **options):
    return [str(path.relative_to(lab.root)) for path in find_captures(lab.root, CaptureOptions(**options))]


def test_captures_are_found_at_any_depth_in_natural_order(lab):
    for folder in ("day/10", "day/2", "day/2/detail", ".trash/3"):
        lab.lp(f"{folder}/dirs.lp", lab.frames(f"{folder}/{{}}.png", range(3)))
    for folder in ("day/2/rejects", "day/10/thumbnails", "no lights"):
        lab.frames(f"{folder}/{{}}.png", range(3))
    lab.text("no frames/light_directions.txt", lab.rows())
    lab.image("logo.png")
    (lab.root / "day" / "loop").symlink_to(lab.root)
    assert found(lab) == ["day/2", "day/2/detail", "day/10", "no frames", "no lights"]


@pytest.mark.parametrize(
    ("lights", "frames", "other"),
    [
        ("light_directions.txt", "Objects", "LightProbe-1"),
        ("lights.txt", "images", "sphere"),
        ("lights.txt", "my coin", "calibration"),
        ("assembly-files/x.lp", "jpeg-exports", "original-captures"),
    ],
)
def test_frames_may_lie_below_their_lights(lab, lights, frames, other):
    lab.text(f"c/{lights}", lab.rows(lab.frames(f"c/{frames}/a{{}}.png")))
    lab.frames(f"c/{other}/a{{}}.png", range(11, -1, -1))
    assert found(lab) == ["c"]
    lab.load()


def test_one_rig_file_serves_the_folders_beside_it(lab):
    lab.text("rig.txt", lab.rows())
    for folder in ("png", "sphere", "card"):
        lab.frames(f"{folder}/{{}}.png")
    assert found(lab, white=lab.root / "card") == ["png", "sphere"]
    assert "rig.txt" in lab.load("sphere").notes[0]
    lab.refuses("has frames in card, png, sphere", path="")


@pytest.mark.parametrize("suffix", [".tif", ".npy"])
def test_each_stack_is_a_capture_with_its_own_mask(lab, suffix):
    stack = np.broadcast_to(np.arange(10, 130, 10, np.uint8)[:, None, None], (12, 6, 8))
    save = np.save if suffix == ".npy" else tifffile.imwrite
    (lab.root / "c").mkdir()
    np.save(lab.root / "c" / "lights.npy", lab.lights)
    save(lab.root / "c" / f"part1{suffix}", stack)
    lab.image("c/part1_mask.png")
    assert found(lab) == ["c"]
    lab.load()
    save(lab.root / "c" / f"part2{suffix}", stack)
    assert found(lab) == [f"c/part1{suffix}", f"c/part2{suffix}"]
    assert [bool(lab.load(path).source["mask"]) for path in found(lab)] == [True, False]
    lab.refuses(
        "holds 12 frames, but there are 4 lights", found(lab)[0], slants=[40], tilts=[0, 90, 180, 270]
    )


def test_the_inputs_are_every_file_that_is_read(lab):
    names = lab.frames("c/{}.png")
    texts = {"filenames.txt": "\n".join(names), "lights.txt": lab.rows(), "intensities.txt": "1\n" * 12}
    for name, text in {**texts, "notes.txt": "a coin"}.items():
        lab.text(f"c/{name}", text)
    for name in ("mask.png", "dark.png", "ball_mask.png", "normals.png"):
        lab.image(f"c/{name}")
    inputs = survey_capture(lab.root / "c").inputs
    assert {path.name for path in inputs} == {*names, *texts, "mask.png", "dark.png"}


def test_finding_and_surveying_need_no_numpy(lab):
    lab.lp("c/dirs.lp", lab.frames("c/{}.jpg"))
    code = (
        "import sys; from fastps.io.captures import discovery, survey; "
        "files = survey.survey_capture(*discovery.find_captures(sys.argv[1])); "
        "print(len(files.inputs), 'numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, lab.root], text=True).split() == [
        "13",
        "False",
    ]


def write_stack(lab, name):
    levels = np.arange(10, 130, 10, dtype=np.uint8)
    tifffile.imwrite(lab.root / name, np.tile(levels[:, None, None], (6, 8)))


def test_stacks_are_captures_whatever_their_subjects_are_called(lab):
    lab.text("rig.txt", lab.rows())
    stacks = ["coin.tif", "dark wood.tif", "death_mask.tif", "white_marble.tif"]
    for name in (*stacks, "white.tif", "white_card.tif"):
        write_stack(lab, name)
    for name in ("setup.jpg", "coin_normals.tif", "white_marble_mask.png"):
        lab.image(name)
    assert found(lab, white=lab.root / "white_card.tif") == stacks
    captures = [lab.load(name) for name in stacks]
    assert [bool(capture.source["mask"]) for capture in captures] == [False, False, False, True]
    assert not any(capture.notes for capture in captures)


def test_four_stacks_of_four_planes_are_not_one_capture_with_alpha(lab):
    lab.text("rig.txt", lab.rows([""] * 4))
    names = [f"{number}.tif" for number in range(4)]
    planes = np.tile(np.uint8([10, 20, 30, 40])[:, None, None], (6, 8))
    for name in names:
        tifffile.imwrite(lab.root / name, planes, photometric="rgb", planarconfig="separate")
    assert found(lab) == names
    lab.load(names[0], range(4))


def test_a_stack_does_not_hide_the_frames_in_a_subfolder(lab):
    lab.text("c/lights.txt", lab.rows())
    lab.frames("c/images/{}.png")
    write_stack(lab, "c/white_card.tif")
    assert found(lab) == ["c", "c/white_card.tif"]
    lab.load()


def test_a_damaged_stack_does_not_take_the_others_with_it(lab):
    lab.text("a.tif", "II")
    for name in ("b.tif", "c.tif"):
        write_stack(lab, name)
    assert found(lab) == ["a.tif", "b.tif", "c.tif"]


def test_a_capture_that_stopped_after_its_first_frames_is_listed_to_fail(lab):
    lab.frames("whole/{}.png")
    lab.frames("stopped/{}.png", range(2))
    lab.image("notes/logo.png")
    assert found(lab, slants=40, tilts=[0, 120, 240]) == ["stopped", "whole"]
    lab.text("rig.txt", lab.rows())
    assert found(lab) == ["stopped", "whole"]
    lab.refuses("has 12 lights, but .*stopped has 2 images", "stopped")


def test_given_lights_serve_the_subjects_below_the_shots_that_they_came_from(lab):
    lights = lab.lp("lights.lp", lab.frames("{}.png", range(3)))
    lab.frames("coin/{}.png", range(3))
    assert found(lab) == ["."]
    assert found(lab, lights=lights) == [".", "coin"]
