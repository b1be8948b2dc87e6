import pytest

import fastps


def test_one_row_a_capture_over_all_runs(make, out):
    good, bad = make("good"), make("bad")
    (bad / "3.png").write_bytes(b"")
    out.run(), out.run(good), out.run(make("later"))
    rows = {row["folder"]: row for row in out.rows()}
    assert len(out.rows()) == 3
    assert (rows["good"]["source"], rows["good"]["status"], rows["good"]["width"]) == (str(good), "done", 31)
    assert (rows["bad"]["status"], rows["later"]["status"]) == ("failed", "done")
    assert "3.png" in rows["bad"]["error"]

    make("bad")
    out.run()
    assert [(row["status"], "error" in row) for row in out.rows()] == [("done", False)] * 3


@pytest.mark.parametrize("text", ["", "notes\n", '{"source": "a", "folder": "a", "status": "done"}\n', "[1]"])
def test_a_users_file_of_that_name_is_kept(make, out, text):
    out.path.mkdir()
    (out.path / "summary.jsonl").write_text(text)
    out.run(make("a")), out.run(make("b"))
    assert (out.path / "summary.jsonl").read_text() == text
    assert [row["folder"] for row in out.rows("summary-2.jsonl")] == ["a", "b"]


@pytest.mark.parametrize("option", ["lights", "mask", "white", "curve"])
def test_a_mistyped_option_is_one_error_and_not_one_for_each_capture(make, out, option):
    make("a"), make("b")
    with pytest.raises(fastps.InputError, match="mistyped"):
        out.run(**{option: "mistyped"})
