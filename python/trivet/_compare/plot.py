"""Draws a sweep: a panel for each model, and a row for each size.

Within a row, speeds are shares of the fastest baseline's, so that all panels have one scale. The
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

from trivet._compare.engines import Engine, Tvm
from trivet._compare.int8_engines import ALL_BASELINES
from trivet._compare.sweep import Configuration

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
    "onnxruntime-dynamic": ("h", "#c9600a"),
    "onnxruntime-qdq": ("P", "#b8336a"),
    "openvino-nncf": ("d", "#8a4fc4"),
    "openvino-nncf-static": ("8", "#0e8a8a"),
    "ctranslate2": ("*", "#7a8b1a"),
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
# Beating TVM untuned says nothing.
TUNED = [engine for engine in ALL_BASELINES.values() if engine is not Tvm]
TIMES = "\N{MULTIPLICATION SIGN}"
MOST_COLUMNS = 5
WIDTH, ROW_HEIGHT = 10, 0.35  # inches


def draw(configs: Sequence[Configuration], caption: str, path: Path) -> None:
    """Writes an SVG or a PNG, by the extension. The same configurations give the same bytes."""
    with matplotlib.rc_context(STYLE):
        figure = _figure(configs, caption)
        figure.savefig(path, dpi=160, transparent=True, metadata={"Date": None, "Creator": None})


def _figure(configs: Sequence[Configuration], caption: str) -> Figure:
    models = dict.fromkeys(config.model for config in configs)
    panels = [[config for config in configs if config.model == model] for model in models]
    rows = math.ceil(len(panels) / MOST_COLUMNS)
    columns = math.ceil(len(panels) / rows)
    depth = max(map(len, panels))
    figure = Figure((WIDTH, 1 + rows * (0.7 + depth * ROW_HEIGHT)), layout="constrained")
    _draw_heading(figure, configs, caption)
    reach = max([1, *_speedups(configs)]) * (1 + 0.06 * columns)  # The rest is for the figures.
    labels = [[config.sizes.replace("x", f" {TIMES} ") for config in panel] for panel in panels]
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.set(xlim=(0, reach), ylim=(depth - 0.5, -0.5), yticks=[])
        if index % columns == 0 or labels[index] != labels[index - 1]:
            axes.set_yticks(range(len(panel)), labels[index])
        if index % columns == 0 and panel[0].length:
            axes.set_ylabel(f"batch {TIMES} length", color=GREY)
        _draw_panel(axes, panel, _title(panel[0].model, list(models), letters=120 // columns))
    figure.legend(handles=_keys(configs), loc="outside lower center", ncols=5, frameon=False)
    return figure


def _draw_heading(figure: Figure, configs: Sequence[Configuration], caption: str) -> None:
    # A line is left for the caption.
    title = "Trivet's speed, as a multiple of the fastest baseline's\n"
    heading = figure.suptitle(title, x=0.005, ha="left", size=13, weight="bold", linespacing=1.7)
    if speedups := _speedups(configs):
        mean, least = statistics.geometric_mean(speedups), min(speedups)
        caption = f"Geometric mean {mean:.2f}{TIMES}, worst {least:.2f}{TIMES}. {caption}"
    figure.add_artist(Annotation(caption, (0, 0.22), xycoords=heading, size=10))


def _title(model: str, models: Sequence[str], letters: int) -> str:
    if [Path(other).name for other in models].count(Path(model).name) > 1:
        return model if len(model) <= letters else f"...{model[3 - letters :]}"
    name = Path(model).name.rpartition(":")[2]
    return name if len(name) <= letters else f"{name[: letters - 3]}..."


def _draw_panel(axes: Any, configs: Sequence[Configuration], title: str) -> None:
    model = configs[0].model
    axes.set_title(title, loc="left", size="medium", weight="bold", pad=19)
    notes = ["random weights"] if model.startswith(("random:", "torchvision:")) else []
    if speedups := _speedups(configs):
        notes.insert(0, f"{statistics.geometric_mean(speedups):.2f}{TIMES}")
    axes.annotate(", ".join(notes), (0, 1), (0, 6), "axes fraction", "offset points")
    axes.set_xticks([1], [f"1{TIMES}"])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.axvline(1, color=GREY, linewidth=0.8)
    for row, config in enumerate(configs):
        _draw_row(axes, row, config)


def _draw_row(axes: Any, row: int, config: Configuration) -> None:
    speedup = config.speedup(TUNED)
    if not speedup:
        _write(
            axes,
            "failed" if config.results[0].failure else "no tuned baseline",
            (1, row),
            style="italic",
        )
        return
    axes.barh(row, speedup, height=0.76, color=BLUE, alpha=0.25, linewidth=0)
    axes.barh(row, max(speedup - 1, 0), left=1, height=0.76, color=BLUE, linewidth=0)
    _write(axes, f"{speedup:.2f}{TIMES}", (max(speedup, 1), row), color=BLUE, weight="bold")
    baselines = config.results[1:]
    for place, baseline in enumerate(baselines):  # Each has its own height, since ties are common.
        y = row + 0.7 * ((place + 0.5) / len(baselines) - 0.5)
        axes.plot(speedup / baseline.speedup, y, **_mark(baseline.engine))


def _write(axes: Any, text: str, at: tuple[float, float], **style: Any) -> None:
    axes.annotate(text, at, (4, 0), textcoords="offset points", va="center_baseline", **style)


def _speedups(configs: Sequence[Configuration]) -> list[float]:
    return [speedup for config in configs if (speedup := config.speedup(TUNED))]


def _keys(configs: Sequence[Configuration]) -> list[Any]:
    baselines = dict.fromkeys(
        it.engine for config in configs for it in config.results[1:] if not it.failure
    )
    marks = [Line2D([], [], label=baseline.title, **_mark(baseline)) for baseline in baselines]
    return [Patch(color=BLUE, label="Trivet"), *marks]


def _mark(baseline: type[Engine]) -> dict[str, Any]:
    marker, color = MARKS[baseline.name]
    return {"marker": marker, "color": color, "markersize": 4.8, "mew": 0, "linestyle": ""}
