"""Writes the figures into docs/performance.md and its chart."""

import re
from statistics import median

from tests.e2e.harness import ROOT

from . import trials

OURS, DEFAULT, TUNED, FLOOR = "raycomponents", "operator", "operator, tuned", "bare commands"
PLAIN = "plain pods"
GOALS = {
    trials.CLUSTER: "2",
    trials.DEMAND_ROW: "3",
    trials.RECOVERY: "5",
    trials.JOB: "2",
    trials.SERVICE: "2",
    trials.MPI.format(4): "5 (1)",
    trials.MPI.format(32): "4 (1.3)",
}
NOT_CHARTED = {trials.MEMORY, trials.MPI_EXIT.format(4), trials.MPI_EXIT.format(32)}
WAYS = ("from config", "from Python", "bare Pulumi")
COLOURS = {DEFAULT: "#9aa0a6", TUNED: "#5f6368", OURS: "#1a73e8"}


def _figure(samples):
    if not samples:
        return ""
    digits = 0 if median(samples) >= 60 else 1 if median(samples) >= 1 else 2
    spread = f" ({min(samples):.{digits}f} to {max(samples):.{digits}f})" if len(samples) > 1 else ""
    return f"{median(samples):.{digits}f}{spread}"


def _ratio(above, below, digits=1):
    return f"{median(above) / median(below):.{digits}f}" if above and below else ""


def _table(header, rows):
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def tables(results):
    rivals = [
        [
            row,
            *(_figure(by.get(who)) for who in (OURS, DEFAULT, TUNED, FLOOR)),
            f"**{_ratio(by[DEFAULT], by[OURS])}** ({_ratio(by.get(TUNED), by[OURS])})",
            GOALS.get(row, ""),
        ]
        for row, by in results.items()
        if DEFAULT in by and OURS in by
    ]
    alone = [[row, _figure(by[OURS])] for row, by in results.items() if list(by) == [OURS]]
    plain = [[row, _figure(by[PLAIN])] for row, by in results.items() if PLAIN in by]
    scale = [
        [row, *(_figure(by[way]) for way in WAYS), ", ".join(_ratio(by[way], by[WAYS[2]], 2) for way in WAYS[:2])]
        for row, by in results.items()
        if WAYS[2] in by
    ]
    return {
        "rivals": _table(
            ["Work", "Ours", "Operator", "Operator, tuned", "Bare commands", "Times faster (tuned)", "Goal"], rivals
        ),
        "plain": _table(["A plain Pulumi program, to the last pod's success", "Seconds"], plain),
        "alone": _table(["Work", "Seconds"], alone),
        "scale": _table(["Clusters of 3 groups", "From config", "From Python", "Bare Pulumi", "Ours over bare"], scale),
    }


def chart(results):
    rows = {row: by for row, by in results.items() if COLOURS.keys() <= by.keys() and row not in NOT_CHARTED}
    scale = 480 / max(median(samples) for by in rows.values() for samples in by.values())
    shapes, y = [], 10
    for row, by in rows.items():
        shapes.append(f'<text x="10" y="{y + 24}">{row}</text>')
        for who, colour in COLOURS.items():
            width = median(by[who]) * scale
            shapes.append(f'<rect x="290" y="{y}" width="{width:.0f}" height="12" fill="{colour}"/>')
            shapes.append(
                f'<text x="{295 + width:.0f}" y="{y + 10}" font-size="11">{median(by[who]):.1f} s, {who}</text>'
            )
            y += 14
        y += 12
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" width="900" height="{y}" font-family="sans-serif" font-size="13">'
    return "\n".join([frame, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def publish(results):
    page = ROOT / "docs/performance.md"
    text = page.read_text()
    for name, table in tables(results).items():
        if table.count("\n") < 2:  # Nothing of this table was measured.
            continue
        text = re.sub(f"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", rf"\g<1>{table}\n\g<2>", text, count=1)
    page.write_text(text)
    if any(COLOURS.keys() <= by.keys() for by in results.values()):
        (ROOT / "docs/performance.svg").write_text(chart(results))
