"""User settings that map instance coordinates to slide images."""

import math
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from mil.exceptions import InputError


@dataclass(frozen=True)
class SlideOptions:
    """Settings that map instance coordinates to slide images. They override the metadata of the feature files.

    Coordinates are level-0 (full-resolution) pixels, microns, or the column and row indices of a patch grid. If a
    setting that a slide requires is missing, the export raises an error that names it.

    Parameters
    ----------
    thumbnails : str or Path, optional
        Directory with one image of each whole slide, named after the slide.
    slide_sizes : str or Path, optional
        The `patches` directory of Trident or CLAM, or a CSV file with a `slide` column and any of: `width` and
        `height` of level 0; `bounds_x` and `bounds_y`, the OpenSlide offset to which QuPath crops formats such as
        MRXS; `microns_per_pixel`.
    thumbnail_downsample : float, optional
        Level-0 pixels per thumbnail pixel. Replaces the width and height of `slide_sizes`.
    patch_size : float, optional
        Patch side length in level-0 pixels. Defaults to the file metadata, then to the step of the patch grid.
    patch_anchor : {"corner", "centre"}, optional
        The point of a patch that its coordinates refer to. Defaults to the centre for Slideflow's index files, and
        to the top left corner otherwise.
    microns_per_pixel : float, optional
        Level-0 resolution. Required for coordinates in microns, such as STAMP's.
    coordinate_unit : {"px", "um"}, optional
        Unit of the coordinates. Defaults to the file metadata, then to pixels.

    Examples
    --------
    >>> import mil
    >>> slides = mil.SlideOptions(patch_size=224, microns_per_pixel=0.5)
    """

    thumbnails: str | Path | None = None
    slide_sizes: str | Path | None = None
    thumbnail_downsample: float | None = None
    patch_size: float | None = None
    patch_anchor: str | None = None
    microns_per_pixel: float | None = None
    coordinate_unit: str | None = None

    def __post_init__(self) -> None:
        for name in ("thumbnail_downsample", "patch_size", "microns_per_pixel"):
            value = getattr(self, name)
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 < value < math.inf):
                raise InputError(f"{name} must be a number above 0; got {value!r}.")
        if self.patch_anchor not in (None, "corner", "centre", "center"):
            raise InputError(f"patch_anchor must be corner or centre; got {self.patch_anchor!r}.")
        if self.coordinate_unit not in (None, "px", "um"):
            raise InputError(f"coordinate_unit must be px or um; got {self.coordinate_unit!r}.")
        if self.thumbnails is not None and not expand_path(self.thumbnails).is_dir():
            raise InputError(f"thumbnails must be a directory with one image per slide; got {self.thumbnails}.")
        if self.slide_sizes is not None and not expand_path(self.slide_sizes).exists():
            raise InputError(f"slide_sizes must be a CSV file or a directory of patch files; got {self.slide_sizes}.")
        if self.thumbnail_downsample is not None and self.thumbnails is None:
            raise InputError("thumbnail_downsample requires thumbnails=DIRECTORY.")


def expand_path(value: object) -> Path:
    return Path(str(value)).expanduser()
