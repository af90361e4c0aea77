"""The style of all figures: the Okabe-Ito colour-blind-safe palette, and a fixed colour and marker per method."""

import io
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from mil.report.metadata.methods import get_method_info, load_builtin_methods
from mil.report.rendering.elements import collapse_whitespace
from mil.report.results.matrix import Series

BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#000000", "#888888"
DASHES = ("-", "--", ":", "-.")
POSITIVE, NEGATIVE = VERMILION, BLUE
GUIDE_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}

_COLOURS = {"blue": BLUE, "vermilion": VERMILION, "green": GREEN, "orange": ORANGE, "purple": PURPLE, "sky": SKY}
_COLOURS |= {"grey": GREY, "black": BLACK}
_RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "savefig.dpi": 130,
    "pdf.fonttype": 42,
}
_METADATA: dict[str, dict[str, Any]] = {"png": {"Software": "milbench"}, "pdf": {"CreationDate": None}}


def get_method_style(method: str) -> dict[str, Any]:
    """Return a method's colour and marker: from its config, else by its position, else by a hash of its name."""
    if configured := get_method_info(method).look:
        return {"color": _COLOURS[configured[0]], "marker": configured[1]}
    unstyled = [name for name, info in load_builtin_methods().items() if not info.look]
    index = unstyled.index(method) if method in unstyled else zlib.crc32(method.encode(errors="replace"))
    markers = "Px1+2" if method in unstyled else "XdH8"
    return {"color": list(_COLOURS.values())[index % 7], "marker": markers[index // 7 % len(markers)]}


def get_line_style(series: Series, all_series: Sequence[Series]) -> dict[str, Any]:
    """Return the style and label of one of `all_series`. Series of the same colour differ in their dash pattern."""
    method_style = get_method_style(series.method)
    same_colour = [other for other in all_series if get_method_style(other.method)["color"] == method_style["color"]]
    label = series.label if all(other.selection == "nested" for other in all_series) else series.full_label
    dashes = DASHES[same_colour.index(series) % 4]
    return method_style | {"linestyle": dashes, "label": escape_label(label)}


def get_point_style(series: Series) -> dict[str, Any]:
    """Return a marker style, which is hollow for a variant with changed settings."""
    return get_method_style(series.method) | {"linestyle": "", "fillstyle": "none" if series.variant else "full"}


def escape_label(label: str) -> str:
    """Shorten a label, and prevent matplotlib from parsing it as mathtext or hiding it for a leading underscore."""
    label = collapse_whitespace(label).replace("$", r"\$")
    label = label if len(label) <= 70 else f"{label[:40]} ... {label[-25:]}"
    return " " + label if label.startswith("_") else label


def set_labels(axes: Axes, **labels: str) -> None:
    axes.set(**{name: escape_label(label) for name, label in labels.items()})


def add_panels(figure: Figure, count: int, height: float) -> list[Axes]:
    """Resize a figure for `count` panels in up to three columns, and add them."""
    column_count = min(count, 3)
    row_count = math.ceil(count / column_count)
    figure.set_size_inches(max(3.8 * column_count, 5.5), height * row_count)
    return [figure.add_subplot(row_count, column_count, index + 1) for index in range(count)]


def add_legend_below(figure: Figure, handles: Mapping[str, Artist]) -> None:
    """Add one legend for all panels, with as many columns as fit, and enlarge the figure for it."""
    width, height = figure.get_size_inches()
    column_count = max(1, min(len(handles), int(width / (0.7 + 0.07 * max(map(len, handles))))))
    figure.set_size_inches(width, height + 0.1 + 0.2 * math.ceil(len(handles) / column_count))
    figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=column_count)


def plot_with_band(
    axes: Axes, x: ArrayLike, y: np.ndarray, half_width: np.ndarray, limits: tuple[float, float], **line_style: Any
) -> Artist:
    """Plot a line with an interval band that is clipped to `limits`, and return the line."""
    (line,) = axes.plot(x, y, **line_style)
    low, high = np.clip([y - half_width, y + half_width], *limits)
    axes.fill_between(x, low, high, color=line_style["color"], alpha=0.15, linewidth=0)
    return line


class NotebookFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        return _save(self, "png")


def make_figure(draw: Callable[[Figure], None]) -> Figure:
    """Draw a figure, independently of the user's matplotlib settings."""
    with matplotlib.style.context(["default", _RC_PARAMS]):
        figure = NotebookFigure(layout="constrained")
        draw(figure)
    return figure


def render_images(draw: Callable[[Figure], None], formats: Sequence[str]) -> dict[str, bytes]:
    """Draw a figure once, and return the file content for each format."""
    figure = make_figure(draw)
    images = {}
    for image_format in formats:
        images[image_format] = _save(figure, image_format)
        figure.set_layout_engine(None)  # The layout is the slow step, and can be reused.
    return images


def render_png(draw: Callable[[Figure], None]) -> bytes:
    return render_images(draw, ["png"])["png"]


def _save(figure: Figure, image_format: str) -> bytes:
    with matplotlib.style.context(["default", _RC_PARAMS]), io.BytesIO() as stream:
        figure.savefig(stream, format=image_format, metadata=_METADATA.get(image_format))
        return stream.getvalue()
