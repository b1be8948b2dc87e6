"""Write results into the docs: python -m benchmarks.harness.publish RESULTS.json"""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import tables
from benchmarks.harness.results import BOTH, COMPILED, EAGER, FASTPS, FORWARD, HUGE_PAGES, Figure, Results

DOCS = Path(__file__).parents[2] / "docs"
_COLOURS = {EAGER: "#b8b8b8", COMPILED: "#7a7a7a", HUGE_PAGES: "#3d3d3d", FASTPS: "#1f77d0"}
_LABELS = {COMPILED: "torch.compile", HUGE_PAGES: "torch.compile, huge pages"}


def publish(results: Results) -> None:
    """Replace the parts of the pages that belong to the results' device."""
    if results.measurements:
        chart = f"benchmarks-{results.device}.svg"
        draw(results, DOCS / chart)
        section = f"![Time of each op on large inputs]({chart})\n\n{tables.report(results)}"
        _rewrite(DOCS / "benchmarks.md", results.device, lambda _: section)
    if results.figures:
        _rewrite(DOCS / "batches.md", results.device, lambda table: _with_figures(table, results.figures))


def _rewrite(page: Path, device: str, change: Callable[[str], str]) -> None:
    start, end = f"<!-- {device} results -->", "<!-- end of results -->"
    text = page.read_text(encoding="utf-8")
    text = re.sub(
        f"{start}(.*?){end}", lambda old: f"{start}\n{change(old[1])}\n{end}", text, flags=re.DOTALL
    )
    page.write_text(text, encoding="utf-8")


def _with_figures(table: str, figures: list[Figure]) -> str:
    """Rows that were not measured stay, so that a run without the long cases does not erase them."""
    earlier = [Figure(*map(str.strip, line.split("|")[1:-1])) for line in table.strip().splitlines()[2:]]
    return tables.figures(list({(row.case, row.measure): row for row in (*earlier, *figures)}.values()))


def draw(results: Results, path: Path) -> None:
    """Bars of speed relative to torch.compile, for the large op cases."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure as Chart

    rows = {
        key: row for key, row in results.rows(ops=True).items() if COMPILED in row and row[COMPILED].amount
    }
    cases = list(dict.fromkeys(key[:2] for key in rows))
    names = [name for name in _COLOURS if any(name in row for row in rows.values())]
    figure = Chart(figsize=(10, 1.2 + 0.16 * (len(names) + 1) * len(cases)), layout="constrained")
    for axes, direction in zip(figure.subplots(1, 2, sharey=True), (FORWARD, BOTH), strict=True):
        for slot, name in enumerate(names):
            speeds = {
                index + (slot - (len(names) - 1) / 2) / (len(names) + 1): row[COMPILED].seconds
                / row[name].seconds
                for index, case in enumerate(cases)
                if name in (row := rows.get((*case, direction), {}))
            }
            style = {
                "height": 1 / (len(names) + 1),
                "color": _COLOURS[name],
                "label": _LABELS.get(name, name),
            }
            axes.bar_label(axes.barh(list(speeds), list(speeds.values()), **style), fmt=" {:.1f}", fontsize=7)
        axes.set(title=direction.capitalize(), xlabel="Speed relative to torch.compile", xmargin=0.1)
        axes.set_yticks(range(len(cases)), ["\n".join(case) for case in cases], fontsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastps"}):  # small, and stable in a diff
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    publish(Results.load(Path(sys.argv[1])))
