"""Drawing of instance scores at their coordinates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from mil.report.rendering import style

_CENTRED_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_MIN_TILE_FRACTION = 1 / 500  # Of the map's width, which is about one pixel.
_MAX_MARKER_POINTS = 5


class Patches(NamedTuple):
    """Square patches: their top left corners, of shape (n, 2), and their common side length."""

    corners: np.ndarray
    size: float


class Thumbnail(NamedTuple):
    """An image of a whole slide, and the slide's width and height in the unit of its patches."""

    image: np.ndarray
    slide_size: tuple[float, float]


def draw_heat_map(
    figure: Figure,
    title_lines: Sequence[str],
    patches: Patches,
    scores: np.ndarray,
    witness_flags: np.ndarray | None,
    score_range: tuple[float, float],
    thumbnail: Thumbnail | None = None,
) -> None:
    """Fill a figure with one heat map and its colour bar. A thumbnail is drawn both under the map and beside it."""
    if thumbnail is None:
        figure.set_size_inches(6, 5.2)
        axes = figure.add_subplot()
    else:
        width, height = thumbnail.slide_size
        figure.set_size_inches(10.5, 1.5 + float(np.clip(4.2 * height / width, 2, 6)))
        axes = figure.add_subplot(1, 2, 2)
        image_axes = figure.add_subplot(1, 2, 1)
        image_axes.imshow(thumbnail.image, extent=(0, width, height, 0))
        image_axes.set_axis_off()
    tiles = draw_tiles(axes, patches, scores, witness_flags, score_range, thumbnail, inches=4)
    axes.set(xlabel="x", ylabel="y", title="\n".join(map(style.escape_label, title_lines)))
    figure.colorbar(tiles, ax=axes, label="Instance score")
    for markers in axes.lines:
        marker_scale = _MAX_MARKER_POINTS / markers.get_markersize()
        figure.legend(loc="outside lower right", markerscale=marker_scale, handletextpad=0)


def draw_tiles(
    axes: Axes,
    patches: Patches,
    scores: np.ndarray,
    witness_flags: np.ndarray | None,
    score_range: tuple[float, float],
    thumbnail: Thumbnail | None = None,
    *,
    inches: float,
) -> PolyCollection:
    """Draw one tile per instance, with the y axis pointing down and higher scores on top.

    Witnesses get a marker, sized for axes that are `inches` wide.
    """
    centres = patches.corners + patches.size / 2
    extent = max(thumbnail.slide_size) if thumbnail else np.ptp(centres, axis=0).max() + patches.size
    tile_size = patches.size if thumbnail else max(patches.size, extent * _MIN_TILE_FRACTION)
    order = np.argsort(scores)
    vertices = centres[order, None, :] + tile_size * _CENTRED_SQUARE
    tiles = PolyCollection(list(vertices), array=scores[order], cmap="viridis", norm=Normalize(*score_range))
    tiles.set(linewidth=0, antialiased=False, rasterized=True)  # Rasterising keeps a PDF small.
    axes.add_collection(tiles)

    if witness_flags is not None and witness_flags.any():
        tile_points = 72 * inches * tile_size / extent
        size = float(np.clip(0.4 * tile_points, 0.4, _MAX_MARKER_POINTS))
        marker_style: dict[str, Any] = {"markeredgecolor": "white", "markeredgewidth": size / 6, "markersize": size}
        axes.plot(*centres[witness_flags == 1].T, "o", color="black", label="witness", **marker_style)

    if thumbnail is None:
        axes.set_aspect("equal", adjustable="datalim")
        axes.autoscale_view()
        axes.invert_yaxis()
    else:
        width, height = thumbnail.slide_size
        tiles.set_alpha(0.6)
        greyscale = thumbnail.image[..., :3].mean(axis=2)  # The stain would distort the colour map.
        axes.imshow(greyscale, cmap="gray", vmin=0, vmax=255, extent=(0, width, height, 0))
        axes.set(xlim=(0, width), ylim=(height, 0))
    return tiles
