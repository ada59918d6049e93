"""Draws Skep's share of the fastest peer's time as an SVG bar chart, from the results.json of peers.py."""

import argparse
import json
from html import escape
from pathlib import Path

from report import Share, shares

# Middle tones on no background, which read on light pages and on dark ones.
INK, MET, MISSED = "#747c86", "#3b8ad9", "#d9772b"
WIDTH, LEFT, SPAN, TOP, ROW = 770, 200, 370, 60, 24
LONGEST = 2.0  # a longer bar is cut here, and its figure says the rest


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(found: list[Share]) -> str:
    unit = SPAN / min(LONGEST, max([1.0, *(share.value for share in found)]))
    bottom, title = TOP + ROW * len(found), "Skep's time as a share of the fastest peer's. Shorter is better."
    parts = [
        f"<title>{escape(title)}</title>",
        text(8, 18, title),
        text(8, 36, "A tick marks the target. A bar that misses it is orange."),
        f'<path d="M{LEFT + unit:.1f} {TOP - 6}V{bottom + 4}" stroke="{INK}" stroke-dasharray="3 3"/>',
        text(LEFT, bottom + 18, "0", "middle"),
        text(LEFT + unit, bottom + 18, "1: the fastest peer", "middle"),
    ]
    for index, share in enumerate(found):
        y, length = TOP + ROW * index, min(SPAN, share.value * unit)
        parts += [
            text(LEFT - 8, y + 16, share.work, "end"),
            f'<rect x="{LEFT}" y="{y + 5}" width="{length:.1f}" height="14" fill="{MET if share.is_met else MISSED}"/>',
            f'<path d="M{LEFT + share.target * unit:.1f} {y + 2}v20" stroke="{INK}" stroke-width="2"/>',
            text(LEFT + SPAN + 12, y + 16, f"{share.value:.2f} of {share.peer}"),
        ]
    size = f'width="{WIDTH}" height="{bottom + 28}" viewBox="0 0 {WIDTH} {bottom + 28}"'
    style = f'font-family="sans-serif" font-size="13" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>', *parts, "</svg>\n"])


def write(results: Path, chart: Path) -> None:
    chart.write_text(draw(shares(json.loads(results.read_text())["results"])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()
    write(args.results, args.chart)


if __name__ == "__main__":
    main()
