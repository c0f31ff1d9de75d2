"""Draws docs/speed.svg from two tables of docs/performance.md. It needs matplotlib."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parents[1] / "docs"
PANELS = (("Products on the H100", "Product, against cuBLAS"), ("LU on the H100", "LU, against cuSOLVER"))
# A square size, then a figure and a ratio for each type.
ROW = re.compile(r"^\| (\d+)³? \| [\d.]+ \| ([\d.]+)\S \| [\d.]+ \| ([\d.]+)\S+ \|$", re.MULTILINE)


def ratios(page: str, heading: str) -> list[tuple[int, float, float]]:
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [(int(size), float(single), float(double)) for size, single, double in ROW.findall(section)]
    # An odd size slows the vendor's kernels, and a line through it would flatter the sizes beside it.
    return [row for row in rows if row[0] % 2 == 0]


def main() -> None:
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tilewright", "font.family": "sans-serif"})
    figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    for panel, (heading, title) in zip(panels, PANELS, strict=True):
        sizes, single, double = zip(*ratios(page, heading), strict=True)
        panel.axhline(1, color="gray", linestyle="--", linewidth=1)
        panel.plot(sizes, single, "o-", label="f32")
        panel.plot(sizes, double, "s-", label="f64")
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter("{x:.0f}")
        panel.tick_params(labelsize=8)
        panel.set(title=title, xlabel="n")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="times as fast, on an H100", ylim=(0, None))
    panels[0].legend(frameon=False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
