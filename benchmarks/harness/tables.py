"""Results as Markdown, aligned so that it reads as well in a terminal."""

from benchmarks.harness.results import (
    COMPILED,
    EAGER,
    FASTPS,
    HUGE_PAGES,
    NO_REUSE,
    Figure,
    Measurement,
    Results,
)

_COLUMNS = (FASTPS, NO_REUSE, EAGER, COMPILED, HUGE_PAGES)


def report(results: Results) -> str:
    heading = (
        f"{results.machine}. Copy: {results.copy_bandwidth / 1e9:,.0f} GB/s read plus written. "
        f"Filling new memory: {results.fill_bandwidth / 1e9:,.0f} GB/s."
    )
    return "\n\n".join(part for part in (heading, _ops(results), _features(results)) if part)


def figures(rows: list[Figure]) -> str:
    return _table([["Case", "Measure", "Result"], *([row.case, row.measure, row.value] for row in rows)])


def _ops(results: Results) -> str:
    rows = results.rows(ops=True)
    if not rows:
        return ""
    columns = [name for name in _COLUMNS if any(name in row for row in rows.values())]
    lines = [["Case", "Size", "Pass", *columns, "vs compiled", "of copy", "Peers"]]
    for key, row in rows.items():
        speed_up = share = ""
        if ours := row.get(FASTPS):
            speed_up = f"{row[COMPILED].seconds / ours.seconds:.1f}x" if COMPILED in row else ""
            share = f"{ours.amount / ours.seconds / results.copy_bandwidth:.0%}" if ours.amount else ""
        peers = "; ".join(f"{name} {_cost(m)}" for name, m in row.items() if name not in columns)
        costs = [_cost(row[name]) if name in row else "" for name in columns]
        lines.append([*map(str, key), *costs, speed_up, share, peers])
    return f"Ops{_threads(results, rows)}: milliseconds (peak MB).\n\n{_table(lines)}"


def _features(results: Results) -> str:
    rows = results.rows(ops=False)
    if not rows:
        return ""
    lines = [["Case", "Size", "Implementation", "ms (peak MB)", "Rate", "First row's lead"]]
    for (case, size, _), row in rows.items():
        first = next(iter(row.values()))
        for name, m in row.items():
            rate = m.amount / m.seconds
            lead = "" if m is first else f"{_figure(first.amount / first.seconds / rate)}x"
            labels = [case, size] if m is first else ["", ""]
            lines.append([*labels, name, _cost(m), f"{_figure(rate)} {m.unit}/s", lead])
    return f"Whole features{_threads(results, rows)}.\n\n{_table(lines)}"


def _threads(results: Results, rows: dict) -> str:
    count = max(m.threads for row in rows.values() for m in row.values())
    return "" if results.device != "cpu" else ", one thread" if count == 1 else f", {count} threads"


def _cost(m: Measurement) -> str:
    return _figure(m.seconds * 1e3) + ("" if m.peak_bytes is None else f" ({m.peak_bytes / 1e6:,.0f})")


def _figure(value: float) -> str:
    """Three significant digits, never with an exponent."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def _table(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
