"""The figure, colours and text handling that every plot shares."""

import io
import textwrap
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager, rcsetup, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
INK, GREY, PALE = "#1f2933", "#66727f", "#cfd6dd"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED)
COLOURS = {"MLE": RED, "MAP": GREEN, "Laplace": PINK, "likelihood": RED, "prior": GREY, "posterior": BLUE}
MARKERS = {"MLE": "o", "MAP": "D", "Laplace": "^", "posterior": "s"}
PANEL_WIDTH = 4.4  # inches; at the width of a phone, the text of one panel is still readable

_FALLBACK_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")


@cache
def _style() -> dict[Any, Any]:
    installed = font_manager.get_font_names()
    return {
        "font.family": ["sans-serif", *(name for name in _FALLBACK_FONTS if name in installed)],
        "font.size": 9,
        "text.usetex": False,
        "text.parse_math": True,  # `literal` relies on it to undo its escapes
        "axes.formatter.use_mathtext": False,
        "axes.formatter.limits": (-4, 7),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.titlelocation": "left",
        "axes.titlesize": 10,
        "axes.titleweight": "bold",
        "axes.titley": 1.0,  # saves measuring every tick to place the title
        "axes.prop_cycle": rcsetup.cycler(color=SERIES),
        "lines.markersize": 5,
        "legend.frameon": False,
        "legend.fontsize": 8,
        **dict.fromkeys(("axes.facecolor", "figure.facecolor"), "white"),
        **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
        **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 8),
    }


def styled[**P](plot: Callable[P, Figure]) -> Callable[P, Figure]:
    """Draw in pmlik's style, leaving the user's settings as they were."""

    @wraps(plot)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with mpl.rc_context(_style()):
            return plot(*args, **kwargs)

    return wrapper


class Plot(Figure):
    """A figure that pyplot does not know, so a notebook shows it once and nothing needs closing."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=200)
        return image.getvalue(), {"width": round(self.get_figwidth() * 100)}


def literal(text: object, width: int = 42) -> str:
    """A user's text, cut in the middle to ``width`` and safe from being read as mathematics."""
    plain = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(plain) > width:
        plain = f"{plain[: width // 2]}…{plain[1 - width // 2 :]}"
    return plain.replace("$", r"\$")


def panels(
    count: int = 1, height: float = 2.8, columns: int = 3, width: float = PANEL_WIDTH
) -> tuple[Figure, list[Axes]]:
    columns = 2 if (count, columns) == (4, 3) else min(count, columns)
    rows = -(-count // columns)
    figure = Plot(figsize=(width * columns, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, at + 1) for at in range(count)]
    for each in axes:
        each.locator_params(nbins=6)
    return figure, axes


def _legend_columns(labels: list[str], width: float) -> int:
    """The most that fit, judged by the labels' lengths, as measuring them would need a draw."""
    for count in range(len(labels), 1, -1):
        columns = np.array_split([len(label) for label in labels], count)
        if sum(0.42 + 0.062 * column.max() for column in columns) < width:
            return count
    return 1


def finish(figure: Figure, *notes: str) -> Figure:
    """Add one legend for all panels, and the notes, below the panels and without shrinking them."""
    width, height = figure.get_size_inches()
    # matplotlib hides a label that starts with an underscore, so users' text never comes first in one.
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    lines = [line for note in notes for line in textwrap.wrap(note, int(width * 16.5))]
    columns = _legend_columns(list(entries), width)
    below = 0.135 * len(lines) + 0.06 * bool(lines)
    extra = below + 0.175 * -(-len(entries) // columns) + 0.08 * bool(entries)
    total = height + extra
    figure.set_size_inches(width, total)
    figure.set_layout_engine("constrained", rect=(0, extra / total, 1, height / total))
    if entries:
        anchor: Any = {"loc": "lower center", "bbox_to_anchor": (0.5, below / total), "borderaxespad": 0}
        figure.legend(entries.values(), entries.keys(), ncols=columns, columnspacing=1.2, handlelength=1.6, **anchor)
    for at, line in enumerate(reversed(lines)):
        figure.text(0.5, (0.07 + 0.135 * at) / total, line, ha="center", size=7.5, color=GREY)
    return figure


def mark(axes: Axes, kind: str, x: Any, y: Any) -> None:
    """The marker of an MLE or a MAP. The first is larger, so both show where they coincide."""
    size = 11 if kind == "MLE" else 6.5
    axes.plot(x, y, MARKERS[kind], color=COLOURS[kind], mec="white", ms=size, label=kind, zorder=5)


def short_number(value: float, _: object = None) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def log_scale(axis: Axis) -> None:
    """A log scale with plain numbers, which read better than powers and draw several times faster."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    axis.set_major_formatter(short_number)
    axis.set_minor_locator(ticker.NullLocator())


def name_ticks(axes: Axes, names: Sequence[object]) -> None:
    """Levels along the x axis, at 0, 1, 2…; of many, only some are named."""
    step = -(-len(names) // 15)
    labels = [literal(name, 16) for name in names[::step]]
    slant: Any = {"rotation": 40, "ha": "right"} if len(labels) * max(map(len, labels)) > 50 else {}
    axes.set_xticks(range(0, len(names), step), labels, **slant)
