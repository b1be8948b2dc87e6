"""The Python examples of the README and the manual run as written."""

import re
import textwrap
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^( *)```python\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if EXAMPLE.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        lines_above = text.count("\n", 0, example.start(2))  # so that a traceback points into the page
        exec(compile("\n" * lines_above + textwrap.dedent(example[2]), page, "exec"), namespace)
