"""Line charts, drawn without a display."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

Line = tuple[Sequence[float], Sequence[float]]


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def plot_panels(path: Path, x_label: str, panels: Mapping[str, Mapping[str, Line]]) -> None:
    """One panel for each title, with one named line for each entry."""
    figure = new_figure(5 * len(panels), 3.8)
    for index, (title, lines) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), index, title=title, xlabel=x_label)
        drawn = [axes.plot(*line, marker="." if len(line[0]) < 30 else "")[0] for line in lines.values()]
        for text in axes.legend(drawn, list(lines)).get_texts():
            text.set_parse_math(False)  # users name the classes
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    figure.savefig(path)
