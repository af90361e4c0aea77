"""Heat maps of the highest-scoring bags, over their slides' thumbnails."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from mil.data.dataset import Dataset
from mil.exceptions import DataWarning
from mil.report.rendering import style
from mil.report.rendering.heat_map import Thumbnail, draw_heat_map
from mil.report.rendering.writer import write_outputs
from mil.report.witnesses.geometry import PatchLocator, PlacementError
from mil.report.witnesses.options import SlideOptions, expand_path
from mil.report.witnesses.scored_bags import ScoredBag
from mil.report.witnesses.slides import Slide, index_slide_files, make_file_stems, split_slides

DEFAULT_MAX_BAGS = 20
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")
_MAX_IMAGE_SIZE = (1500, 1500)  # Pixels; more than a heat map displays.
_SIZE_TOLERANCE = 2  # Pixels; each pyramid level rounds its size.


@dataclass(frozen=True)
class HeatMap:
    """The heat map of one slide. A notebook displays it as an image.

    Attributes
    ----------
    bag, slide : str
        The bag's and the slide's id. They are equal unless the bag has several slides.
    file_name : str
        The bag's rank and the slide's id, as in `01_slide7.png`.
    draw : callable
        Draws the heat map on an empty matplotlib figure.
    """

    bag: str
    slide: str
    file_name: str
    draw: Callable[[Figure], None] = field(repr=False)

    def png(self) -> bytes:
        """Render the heat map as the content of a PNG file."""
        return style.render_png(self.draw)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write the heat map to `file_name` in the directory `folder`, and return its path.

        An existing file that milbench did not write raises `mil.InputError`, unless `overwrite` is true.
        """
        path = expand_path(folder) / self.file_name
        write_outputs({path: self.png()}, overwrite)
        return path

    def _repr_png_(self) -> bytes:
        return self.png()


def make_heat_maps(data: Dataset, bags: Sequence[ScoredBag], max_bags: int, options: SlideOptions) -> list[HeatMap]:
    """Make a heat map for each slide of the `max_bags` top bags. The colour scale spans the scores of all bags."""
    score_range = min(bag.instance_scores.min() for bag in bags), max(bag.instance_scores.max() for bag in bags)
    top_bags = interleave_groups(sorted(bags, key=lambda bag: -bag.score), attrgetter("class_name"))[:max_bags]
    entries = [(rank, bag, slide) for rank, bag in enumerate(top_bags, 1) for slide in split_slides(data, bag.index)]
    locator = PatchLocator(data, options)
    thumbnails = _load_thumbnails([slide for _, _, slide in entries], locator)
    digit_count = len(str(len(top_bags)))
    stems = make_file_stems([f"{rank:0{digit_count}}_{slide.name}" for rank, _, slide in entries])

    heat_maps = []
    for (_, bag, slide), thumbnail, stem in zip(entries, thumbnails, stems, strict=True):
        bag_id = str(data.bag_ids[bag.index])
        draw = partial(
            draw_heat_map,
            title_lines=(bag_id if slide.name == bag_id else f"{bag_id}: {slide.name}", bag.caption),
            patches=locator.locate_for_display(slide),
            scores=bag.instance_scores[slide.rows],
            witness_flags=None if bag.witness_flags is None else bag.witness_flags[slide.rows],
            score_range=score_range,
            thumbnail=thumbnail,
        )
        heat_maps.append(HeatMap(bag_id, slide.name, f"{stem}.png", draw))
    return heat_maps


def interleave_groups[Item](items: Iterable[Item], get_group: Callable[[Item], str]) -> list[Item]:
    """Return the first item of each group, then the second of each, and so on."""
    counts: Counter[str] = Counter()

    def take_position(item: Item) -> int:
        counts[get_group(item)] += 1
        return counts[get_group(item)]

    return sorted(items, key=take_position)


def _load_thumbnails(slides: Sequence[Slide], locator: PatchLocator) -> list[Thumbnail | None]:
    thumbnails: list[Thumbnail | None] = [None] * len(slides)
    if locator.options.thumbnails is None:
        return thumbnails
    paths = index_slide_files(expand_path(locator.options.thumbnails), IMAGE_SUFFIXES)
    causes = []
    for index, slide in enumerate(slides):
        try:
            thumbnails[index] = load_thumbnail(locator.find_entry(paths, slide), slide, locator)
        except ThumbnailError as error:
            causes.append(f"For {slide.name!r}, {error}.")
    if causes:
        message = f"{len(causes)} of {len(slides)} heat maps are drawn without a thumbnail. {causes[0]}"
        warnings.warn(message, DataWarning, stacklevel=4)
    return thumbnails


class ThumbnailError(Exception):
    """A slide's thumbnail is missing, unreadable, or inconsistent with the slide."""


def load_thumbnail(path: Path | None, slide: Slide, locator: PatchLocator) -> Thumbnail:
    """Load a thumbnail. Raise PlacementError if no setting or file gives its scale."""
    if path is None:
        raise ThumbnailError(f"{locator.options.thumbnails} has no image of that name")
    image, (width, height) = _read_image(path)
    patches = locator.locate_patches(slide)
    slide_size = locator.read_metadata(slide).size
    downsample = locator.options.thumbnail_downsample
    if slide_size is None:
        if downsample is None:
            raise PlacementError.for_slide(
                slide,
                f"the scale of {path} is unknown. Set thumbnail_downsample, or set slide_sizes to the patches "
                "directory of Trident or CLAM, or to a CSV file with the columns slide, width and height.",
            )
        slide_size = width * downsample, height * downsample
    expected = np.divide(slide_size, downsample or max(slide_size) / max(width, height))
    if np.abs(expected - (width, height)).max() > _SIZE_TOLERANCE:
        raise ThumbnailError(
            f"the thumbnail has {width} x {height} pixels; expected {expected[0]:.0f} x {expected[1]:.0f}"
        )
    if (patches.corners < -patches.size).any() or (patches.corners > slide_size).any():
        raise ThumbnailError(
            f"the patches reach beyond the {slide_size[0]:,.0f} x {slide_size[1]:,.0f} pixels that {path} covers"
        )
    return Thumbnail(image, slide_size)


def _read_image(path: Path) -> tuple[np.ndarray, tuple[int, int]]:
    """Return a downscaled RGBA copy on a white background, and the original width and height."""
    try:
        with Image.open(path) as image:
            original_size = image.size
            image.thumbnail(_MAX_IMAGE_SIZE)
            background = Image.new("RGBA", image.size, "white")
            return np.asarray(Image.alpha_composite(background, image.convert("RGBA"))), original_size
    except (OSError, Image.DecompressionBombError) as error:
        raise ThumbnailError(f"{path} cannot be read ({error})") from error
