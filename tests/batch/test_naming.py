import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest


def folders(outcomes):
    return {name: each.folder.name for name, each in outcomes.items()}


def test_results_mirror_the_tree_and_a_capture_given_directly_goes_by_its_name(make, out):
    for name in ("a", "site/a", "site/deep/b"):
        make(name)
    places = {name: each.folder.relative_to(out.path).as_posix() for name, each in out.run().items()}
    assert places == {name: name for name in ("a", "site/a", "site/deep/b")}
    assert out.run(make("other/c"))["other/c"].folder == out.path / "c"


@pytest.mark.parametrize(("name", "twin"), [("pot", "pot"), ("pot", "POT"), ("é", "e\u0301")])
@pytest.mark.parametrize("together", [True, False])
def test_captures_of_one_name_get_a_folder_each_and_keep_it(make, out, name, twin, together):
    first, second = make(f"monday/{name}", 0.5), make(f"friday/{twin}", 0.8)
    outcomes = out.run(first, second) if together else out.run(first) | out.run(second)
    assert sorted(map(out.brightness, outcomes.values())) == [0.5, 0.8]
    assert "-friday-" in outcomes[f"friday/{twin}"].folder.name

    again = out.run(make(f"sunday/{name}"), second, first)
    assert folders(again).items() > folders(outcomes).items()
    assert sorted(each.status for each in again.values()) == ["done", "skipped", "skipped"]
    (out.path / "summary.jsonl").unlink()
    assert folders(out.run(second)).items() < folders(outcomes).items()


def test_the_order_of_arguments_does_not_choose_the_folders(make, out, tmp_path):
    pair = make("a/pot"), make("b/pot")
    assert folders(out.run(*pair)) == folders(out.run(*pair[::-1], output=tmp_path / "second"))


def test_commands_at_the_same_time_share_no_folder_and_lose_no_row(make, out):
    captures = [make(f"{day}/pot", 0.1 * day) for day in range(3, 9)]
    with ThreadPoolExecutor(len(captures)) as pool:
        outcomes = [each for named in pool.map(out.run, captures) for each in named.values()]
    assert list(map(out.brightness, outcomes)) == [0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
    assert [row["status"] for row in out.rows()] == ["done"] * 6


def test_a_capture_counts_once_however_it_is_spelled(make, out, monkeypatch):
    capture = make("pot")
    monkeypatch.chdir(capture)
    assert folders(out.run(".", "../pot", capture, capture.parent)) == {"pot": "pot"}


def test_a_mistyped_path_does_not_keep_the_name(make, out):
    capture = make("pot")
    assert out.statuses(capture.parent / "typo" / "pot") == {"typo/pot": "failed"}
    assert folders(out.run(capture)) == {"pot": "pot"}


def test_captures_and_results_can_move_together(make, out, tmp_path):
    capture = make("here/pot")
    out.run(capture, output=capture.parent / "out")
    there = shutil.move(capture.parent, capture.parent.with_name("there"))
    (outcome,) = out.run(there, output=there / "out").values()
    assert (outcome.status, outcome.folder) == ("skipped", there / "out" / "pot")


@pytest.mark.parametrize("place", [".", "results", "a", "a/results"])
@pytest.mark.parametrize("one_rig", [False, True])
def test_an_output_among_the_captures_harms_nothing_and_is_not_taken_for_input(make, out, place, one_rig):
    root, lights = make("a").parent, make("b") / "light_directions.txt"
    rig = {"lights": lights} if one_rig else {}
    before = {path: path.read_bytes() for path in root.rglob("*.*")}
    for status in ("done", "skipped"):
        assert out.statuses(output=root / place, outputs="normals,albedo,preview", **rig) == {
            "a": status,
            "b": status,
        }
    assert {path: path.read_bytes() for path in before} == before


def test_a_users_file_in_the_way_fails_that_capture_only(make, out):
    make("a"), make("b")
    (out.path / "a").mkdir(parents=True)
    (out.path / "a" / "normals.tif").write_text("mine")
    assert out.statuses() == {"a": "failed", "b": "done"}
    assert (out.path / "a" / "normals.tif").read_text() == "mine"
