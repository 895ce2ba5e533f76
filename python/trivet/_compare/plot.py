"""Draws a sweep: a panel for each model, and a row for each size.

Within a row, speeds are shares of the fastest peer's, so that all panels have one scale. The
background is transparent and the colours are of middling lightness, for light and dark pages alike.
"""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Annotation

from trivet._compare.engines import ENGINES, PEERS
from trivet._compare.sweep import Cell

GREY, BLUE = "#737d89", "#2f81f7"
MARKS = {
    "onnxruntime": ("o", "#e8710a"),
    "onnxruntime-tuned": ("p", "#e0457b"),
    "openvino": ("D", "#b55fe6"),
    "openvino-static": ("s", "#12a37f"),
    "torch": ("v", "#a5714e"),
    "inductor": ("^", "#c29a08"),
    "mxnet": ("<", "#d1453b"),
    "mxnet-tuned": (">", "#5f9e1f"),
    "tvm": ("X", GREY),
}
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "svg.fonttype": "none",  # Text stays text, which keeps the file small.
    "svg.hashsalt": "trivet",  # Its ids would be random.
    "text.color": GREY,
    "text.parse_math": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
}
BASELINES = [peer for peer in PEERS if peer != "tvm"]  # Beating it untuned says nothing.
TIMES = "\N{MULTIPLICATION SIGN}"
MOST_COLUMNS = 5
WIDTH, ROW_HEIGHT = 10, 0.35  # inches


def draw(cells: Sequence[Cell], caption: str, path: Path) -> None:
    """Writes an SVG or a PNG, by the extension. The same cells give the same bytes."""
    with matplotlib.rc_context(STYLE):
        figure = _figure(cells, caption)
        figure.savefig(path, dpi=160, transparent=True, metadata={"Date": None, "Creator": None})


def _figure(cells: Sequence[Cell], caption: str) -> Figure:
    models = dict.fromkeys(cell.model for cell in cells)
    panels = [[cell for cell in cells if cell.model == model] for model in models]
    rows = math.ceil(len(panels) / MOST_COLUMNS)
    columns = math.ceil(len(panels) / rows)
    depth = max(map(len, panels))
    figure = Figure((WIDTH, 1 + rows * (0.7 + depth * ROW_HEIGHT)), layout="constrained")
    _draw_heading(figure, cells, caption)
    reach = max([1, *_speedups(cells)]) * (1 + 0.06 * columns)  # The rest is for the figures.
    labels = [[cell.sizes.replace("x", f" {TIMES} ") for cell in panel] for panel in panels]
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.set(xlim=(0, reach), ylim=(depth - 0.5, -0.5), yticks=[])
        if index % columns == 0 or labels[index] != labels[index - 1]:
            axes.set_yticks(range(len(panel)), labels[index])
        if index % columns == 0 and panel[0].length:
            axes.set_ylabel(f"batch {TIMES} length", color=GREY)
        _draw_panel(axes, panel, _title(panel[0].model, list(models), letters=120 // columns))
    figure.legend(handles=_keys(cells), loc="outside lower center", ncols=5, frameon=False)
    return figure


def _draw_heading(figure: Figure, cells: Sequence[Cell], caption: str) -> None:
    title = (
        "Trivet's speed, as a multiple of the fastest peer's\n"  # A line is left for the caption.
    )
    heading = figure.suptitle(title, x=0.005, ha="left", size=13, weight="bold", linespacing=1.7)
    if speedups := _speedups(cells):
        mean, least = statistics.geometric_mean(speedups), min(speedups)
        caption = f"Geometric mean {mean:.2f}{TIMES}, worst {least:.2f}{TIMES}. {caption}"
    figure.add_artist(Annotation(caption, (0, 0.22), xycoords=heading, size=10))


def _title(model: str, models: Sequence[str], letters: int) -> str:
    if [Path(other).name for other in models].count(Path(model).name) > 1:
        return model if len(model) <= letters else f"...{model[3 - letters :]}"
    name = Path(model).name.rpartition(":")[2]
    return name if len(name) <= letters else f"{name[: letters - 3]}..."


def _draw_panel(axes: Any, cells: Sequence[Cell], title: str) -> None:
    model = cells[0].model
    axes.set_title(title, loc="left", size="medium", weight="bold", pad=19)
    notes = ["random weights"] if model.startswith(("random:", "torchvision:")) else []
    if speedups := _speedups(cells):
        notes.insert(0, f"{statistics.geometric_mean(speedups):.2f}{TIMES}")
    axes.annotate(", ".join(notes), (0, 1), (0, 6), "axes fraction", "offset points")
    axes.set_xticks([1], [f"1{TIMES}"])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.axvline(1, color=GREY, linewidth=0.8)
    for row, cell in enumerate(cells):
        _draw_row(axes, row, cell)


def _draw_row(axes: Any, row: int, cell: Cell) -> None:
    speedup = cell.speedup(BASELINES)
    if not speedup:
        _write(
            axes, "failed" if cell.results[0].failure else "no tuned peer", (1, row), style="italic"
        )
        return
    axes.barh(row, speedup, height=0.76, color=BLUE, alpha=0.25, linewidth=0)
    axes.barh(row, max(speedup - 1, 0), left=1, height=0.76, color=BLUE, linewidth=0)
    _write(axes, f"{speedup:.2f}{TIMES}", (max(speedup, 1), row), color=BLUE, weight="bold")
    peers = cell.results[1:]
    for place, peer in enumerate(peers):  # Each has its own height, since ties are common.
        y = row + 0.7 * ((place + 0.5) / len(peers) - 0.5)
        axes.plot(speedup / peer.speedup, y, **_mark(peer.engine))


def _write(axes: Any, text: str, at: tuple[float, float], **style: Any) -> None:
    axes.annotate(text, at, (4, 0), textcoords="offset points", va="center_baseline", **style)


def _speedups(cells: Sequence[Cell]) -> list[float]:
    return [speedup for cell in cells if (speedup := cell.speedup(BASELINES))]


def _keys(cells: Sequence[Cell]) -> list[Any]:
    peers = dict.fromkeys(it.engine for cell in cells for it in cell.results[1:] if not it.failure)
    marks = [Line2D([], [], label=ENGINES[peer].title, **_mark(peer)) for peer in peers]
    return [Patch(color=BLUE, label="Trivet"), *marks]


def _mark(peer: str) -> dict[str, Any]:
    marker, color = MARKS[peer]
    return {"marker": marker, "color": color, "markersize": 4.8, "mew": 0, "linestyle": ""}
