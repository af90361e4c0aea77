"""Conversion of instance coordinates to patch squares in level-0 pixels, and estimation of their grid's step."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from mil.data.dataset import Dataset
from mil.exceptions import InputError
from mil.report.rendering.heat_map import Patches
from mil.report.witnesses.options import SlideOptions, expand_path
from mil.report.witnesses.slides import (
    HDF5_SUFFIXES,
    Slide,
    SlideMetadata,
    index_slide_files,
    is_cropped_format,
    normalize_slide_name,
    read_patch_file,
    read_slide_table,
    split_slides,
)

# STAMP 1 records no unit. Its coordinates advance by 224 for each tile of 256 microns.
_STAMP1_STEP = 224
_STAMP1_MICRONS = 256
# With fewer patches, a common divisor of their offsets can be a coincidence.
MIN_PATCH_COUNT = 10
# CLAM starts a new grid in each tissue contour, so some nearest neighbours belong to different grids.
_MIN_ON_GRID_FRACTION = 0.8
_TOLERANCE = 0.02  # Fraction of the step, for coordinates that were rounded.


class PlacementError(InputError):
    """A setting that is required to locate a slide's patches is missing."""

    @classmethod
    def for_slide(cls, slide: Slide, cause: str) -> PlacementError:
        return cls(f"Cannot locate the patches of slide {slide.name!r}: {cause}")


class PatchLocator:
    """Locates the patches of a data set's slides, from the options, the file metadata and the coordinates."""

    def __init__(self, data: Dataset, options: SlideOptions) -> None:
        self.data = data
        self.options = options
        self._patch_directories: dict[Path, list[Path]] = {}

    def locate_patches(self, slide: Slide) -> Patches:
        """Return the patches in level-0 pixels, or raise PlacementError."""
        metadata = self.read_metadata(slide)
        if self._slide_sizes and not self.find_entry(self._slide_sizes, slide) and not metadata.size:
            raise PlacementError.for_slide(slide, f"slide_sizes={self.options.slide_sizes} has no entry for it.")
        step = self._estimate_step(slide)
        scale = self._compute_scale(slide, metadata, step)
        size = self.options.patch_size or scale * (metadata.patch_size or 0)
        # A sparse sample of grid indices has no step, but all of it lies within one patch size of the origin.
        is_sparse_index = step is None and len(slide.coords) > 1 and slide.coords.max() < size
        if scale == 1 and (step == 1 or (is_sparse_index and is_multiple(slide.coords, 1).all())):
            if not size:
                cause = "the coordinates are the rows and columns of a grid. Set patch_size, in level-0 pixels."
                raise PlacementError.for_slide(slide, cause)
            return Patches(slide.coords * size, size)
        if not size:
            if step is None:
                cause = "the coordinates do not determine the step of a grid. Set patch_size, in level-0 pixels."
                raise PlacementError.for_slide(slide, cause)
            size = scale * max(step, metadata.min_patch_size or 0)
        return self._apply_anchor(scale * slide.coords, size, metadata)

    def locate_for_display(self, slide: Slide) -> Patches:
        """Return the patches in level-0 pixels if possible, and otherwise in the unit of the coordinates."""
        try:
            return self.locate_patches(slide)
        except PlacementError:
            metadata = self.read_metadata(slide)
            if size := metadata.patch_size or self._estimate_step(slide):
                return self._apply_anchor(slide.coords, size, metadata)
            # Instances that are not on a grid, such as cells, are points.
            return self._apply_anchor(slide.coords, estimate_tile_size(slide.coords), metadata, default="centre")

    def get_bounds_offset(self, slide: Slide) -> tuple[float, float]:
        """Return the level-0 position of the origin of QuPath's coordinate system."""
        metadata = self.read_metadata(slide)
        if metadata.is_cropped and metadata.bounds_offset is None:
            raise PlacementError.for_slide(
                slide,
                "QuPath crops this format to its bounds. Set slide_sizes to a CSV file with the columns slide, "
                "bounds_x and bounds_y, from the properties openslide.bounds-x and openslide.bounds-y.",
            )
        return metadata.bounds_offset or (0, 0)

    def read_metadata(self, slide: Slide) -> SlideMetadata:
        metadata = SlideMetadata(is_cropped=is_cropped_format(slide.name))
        if path := self.data.coordinate_files.get(slide.name):
            metadata = metadata.merge(read_patch_file(path))
        entry = self.find_entry(self._slide_sizes, slide) or SlideMetadata()
        entry = read_patch_file(entry) if isinstance(entry, Path) else entry
        if path and not (metadata.patch_size or entry.patch_size):
            metadata = metadata.merge(self._read_adjacent_patch_file(path, slide))
        return metadata.merge(entry)

    def find_entry[Entry](self, entries: Mapping[str, Entry], slide: Slide) -> Entry | None:
        """Look up a slide by its name, or by its base name if that is unique in the data set."""
        name = normalize_slide_name(slide.name)
        base_name = name.rpartition("/")[2]
        if name not in entries and base_name != name and self._base_name_counts[base_name] == 1:
            return entries.get(base_name)
        return entries.get(name)

    def _compute_scale(self, slide: Slide, metadata: SlideMetadata, step: float | None) -> float:
        """Return the number of level-0 pixels per coordinate unit."""
        unit = self.options.coordinate_unit or metadata.unit
        has_stamp1_step = round(step) == _STAMP1_STEP if step else is_multiple(slide.coords, _STAMP1_STEP).all()
        if unit is None and metadata.is_stamp and has_stamp1_step:
            microns = _STAMP1_MICRONS / _STAMP1_STEP
            cause = (
                f"the file has the layout of STAMP 1, in which {_STAMP1_STEP} units are {_STAMP1_MICRONS} microns. "
                "If the coordinates are level-0 pixels, set coordinate_unit=px. Otherwise set"
            )
        elif unit == "um":
            microns = 1.0
            cause = "the coordinates are in microns. Set"
        elif unit not in (None, "px"):
            raise PlacementError.for_slide(slide, f"the unit {unit!r} is unknown. Set coordinate_unit to px or um.")
        elif self.options.microns_per_pixel is None:
            return 1.0
        else:
            raise InputError(
                f"microns_per_pixel applies to coordinates in microns, and those of slide {slide.name!r} are read as "
                "pixels. Remove the setting, or set coordinate_unit=um."
            )
        resolution = metadata.microns_per_pixel or self.options.microns_per_pixel
        if resolution is None:
            raise PlacementError.for_slide(slide, f"{cause} microns_per_pixel to the resolution of level 0.")
        return microns / resolution

    def _apply_anchor(
        self, coords: np.ndarray, size: float, metadata: SlideMetadata, default: str = "corner"
    ) -> Patches:
        anchor = self.options.patch_anchor or metadata.patch_anchor or default
        return Patches(coords if anchor == "corner" else coords - size / 2, size)

    def _estimate_step(self, slide: Slide) -> float | None:
        """Estimate the grid's step. A slide with few patches takes the step of the others if it fits."""
        if len(slide.coords) < MIN_PATCH_COUNT:
            step = self._common_step
            if step and is_multiple(slide.coords - slide.coords[0], step).all():
                return step
        return estimate_grid_step(slide.coords)

    @cached_property
    def _common_step(self) -> float | None:
        """The step of the slides with enough patches, or else of all slides, provided that they agree."""
        slides = list(self._iterate_slides())
        large_slides = [slide for slide in slides if len(slide.coords) >= MIN_PATCH_COUNT]
        steps = {estimate_grid_step(slide.coords) for slide in large_slides or slides} - {None}
        return steps.pop() if len(steps) == 1 else None

    def _read_adjacent_patch_file(self, coordinate_file: Path, slide: Slide) -> SlideMetadata:
        """Read `patches/<slide>.h5` near the features, where CLAM records the patch size, if its coordinates match."""
        directory = coordinate_file.absolute().parent
        if directory not in self._patch_directories:
            self._patch_directories[directory] = [
                candidate
                for root in (directory, *directory.parents[:2])
                for candidate in (root / "patches", *sorted(root.glob("*/patches")))
            ]
        for patch_directory in self._patch_directories[directory]:
            for name in (f"{coordinate_file.stem}.h5", f"{coordinate_file.stem}_patches.h5"):
                path = patch_directory / name
                if path.is_file() and (metadata := read_patch_file(path, slide.coords)).min_patch_size:
                    return metadata
        return SlideMetadata()

    @cached_property
    def _slide_sizes(self) -> Mapping[str, Path | SlideMetadata]:
        if self.options.slide_sizes is None:
            return {}
        path = expand_path(self.options.slide_sizes)
        return index_slide_files(path, HDF5_SUFFIXES) if path.is_dir() else read_slide_table(path)

    @cached_property
    def _base_name_counts(self) -> Counter[str]:
        names = {slide.name for slide in self._iterate_slides()}
        return Counter(normalize_slide_name(name).rpartition("/")[2] for name in names)

    def _iterate_slides(self) -> Iterator[Slide]:
        for bag_index in range(len(self.data.bags)):
            yield from split_slides(self.data, bag_index)


def estimate_grid_step(coords: np.ndarray) -> float | None:
    """Return the largest step of which the nearest-neighbour offsets are multiples, or None if there is no grid.

    The patches may be a sparse sample of the grid, in which few or none are adjacent.
    """
    offsets = _compute_neighbour_offsets(coords)
    if not len(offsets):
        return None
    distances = offsets.max(axis=1)
    candidates = np.quantile(distances, [0.5, 0.25, 0.05, 0.01], method="lower").tolist()
    divisor = float(np.gcd.reduce(offsets.round().astype(np.int64), axis=None))
    if len(offsets) >= MIN_PATCH_COUNT and divisor > 1:
        candidates.append(divisor)
    return next((step for step in candidates if is_multiple(offsets, step).mean() >= _MIN_ON_GRID_FRACTION), None)


def estimate_tile_size(coords: np.ndarray) -> float:
    """Return a side length for drawing: the grid's step, or else the lower quartile of the neighbour distances."""
    if step := estimate_grid_step(coords):
        return step
    distances = _compute_neighbour_offsets(coords).max(axis=1)
    return float(np.quantile(distances, 0.25)) if len(distances) else 1.0


def is_multiple(offsets: np.ndarray, step: float) -> np.ndarray:
    multiples = offsets / step
    return (np.abs(multiples - multiples.round()) <= _TOLERANCE).all(axis=1)


def _compute_neighbour_offsets(coords: np.ndarray) -> np.ndarray:
    points = np.unique(coords, axis=0)
    if len(points) < 2:
        return np.empty((0, 2))
    neighbours = KDTree(points).query(points, k=2, p=np.inf)[1][:, 1]
    return np.abs(points[neighbours] - points)
