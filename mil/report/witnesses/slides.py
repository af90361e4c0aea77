"""A bag's slides, their file names, and their metadata from Trident, CLAM, STAMP, Slideflow or `slide_sizes`."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mil.data.dataset import SLIDE, Dataset
from mil.exceptions import InputError
from mil.utils.extras import import_extra

_NAME_SUFFIX = re.compile(r"(\.(svs|ndpi|mrxs|scn|czi|bif|vsi|isyntax|tiff?))?(_patches|_thumbnail|_thumb)?$")
_MAX_STEM_BYTES = 200  # File systems limit a name to 255 bytes.
HDF5_SUFFIXES = (".h5", ".hdf5")
_COLUMN_SYNONYMS = {
    "slide_id": "slide",
    "offset_x": "bounds_x",
    "offset_y": "bounds_y",
    "x_offset": "bounds_x",
    "y_offset": "bounds_y",
    "mpp": "microns_per_pixel",
    "mpp_x": "microns_per_pixel",
}
_UNIT_SYNONYMS = {"pixel": "px", "micron": "um", "\N{GREEK SMALL LETTER MU}m": "um"}
_NUMERIC_COLUMNS = ["width", "height", "bounds_x", "bounds_y", "microns_per_pixel"]


@dataclass(frozen=True)
class Slide:
    """The instances of a bag that share a coordinate system. `rows` are their indices in the bag."""

    name: str
    rows: np.ndarray
    coords: np.ndarray


def split_slides(data: Dataset, bag_index: int) -> list[Slide]:
    """Split a bag by its slide column. A bag without that column is one slide."""
    assert data.coords is not None
    coords = data.coords[bag_index].astype(float)
    if SLIDE not in data.instance_columns:
        return [Slide(str(data.bag_ids[bag_index]), np.arange(len(coords)), coords)]
    codes, names = pd.factorize(np.asarray(data.instance_columns[SLIDE][bag_index]), use_na_sentinel=False)
    return [Slide(str(name), np.flatnonzero(codes == code), coords[codes == code]) for code, name in enumerate(names)]


def normalize_slide_name(name: str) -> str:
    """Return the lookup key of a slide: its name in lower case, without an image extension or a tool's suffix."""
    return _NAME_SUFFIX.sub("", name.strip().casefold())


def index_slide_files(directory: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """Map normalised slide names to the files under `directory` that have one of `suffixes`."""
    paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in suffixes)
    return {normalize_slide_name(path.relative_to(directory).with_suffix("").as_posix()): path for path in paths}


def make_file_stems(names: Sequence[str]) -> Iterator[str]:
    """Yield a valid file stem for each name, unique on case-insensitive file systems too."""
    used_stems = set()
    for name in names:
        base = re.sub(r"[^\w.-]+", "_", name).encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
        stem = base
        copy_number = 1
        while stem.casefold() in used_stems:
            copy_number += 1
            stem = f"{base}_{copy_number}"
        used_stems.add(stem.casefold())
        yield stem


@dataclass(frozen=True)
class SlideMetadata:
    """Recorded properties of a slide. None means unknown.

    Attributes
    ----------
    size, bounds_offset
        Width and height of level 0, and the origin of the region that QuPath shows, in pixels.
    patch_size
        Patch side length in the unit of the coordinates.
    min_patch_size
        A patch size that was recorded without its magnification, and is therefore a lower bound.
    is_cropped
        Whether the slide's format has a bounds offset.
    """

    size: tuple[float, float] | None = None
    bounds_offset: tuple[float, float] | None = None
    microns_per_pixel: float | None = None
    patch_size: float | None = None
    min_patch_size: float | None = None
    patch_anchor: str | None = None
    unit: str | None = None
    is_stamp: bool = False
    is_cropped: bool = False

    def merge(self, overrides: SlideMetadata) -> SlideMetadata:
        return replace(self, **{name: value for name, value in vars(overrides).items() if value})


def is_cropped_format(slide_name: str) -> bool:
    return slide_name.strip().lower().endswith((".mrxs", ".scn"))


def read_patch_file(path: Path, required_coords: np.ndarray | None = None) -> SlideMetadata:
    """Read the metadata of a coordinate file. It is empty unless the file contains all of `required_coords`."""
    if path.name.lower().endswith(".index.npz"):  # Slideflow
        return SlideMetadata(patch_anchor="centre", unit="px")
    if path.suffix.lower() not in HDF5_SUFFIXES:
        return SlideMetadata()
    h5py = import_extra("h5py", "hdf5", f"Reading {path}")
    try:
        with h5py.File(path, "r") as file:
            coords = file.get("coords")
            if required_coords is not None and (coords is None or not _contains_rows(coords[()], required_coords)):
                return SlideMetadata()
            attributes = dict(file.attrs) | dict(getattr(coords, "attrs", {}))
            return _parse_attributes(attributes, is_stamp="feats" in file or "extractor" in attributes)
    except OSError as error:
        raise InputError(f"Cannot read the slide metadata in {path}: {error}") from error


def read_slide_table(path: Path) -> dict[str, SlideMetadata]:
    """Read the `slide_sizes` CSV file, keyed by normalised slide name."""
    usage = (
        f"{path} must be a CSV file with the column slide, and positive numbers in width and height, or in "
        "microns_per_pixel, or offsets in bounds_x and bounds_y"
    )
    try:
        table = pd.read_csv(path, sep=None, engine="python", dtype=str, keep_default_na=False, encoding="utf-8-sig")
        table = table.rename(columns=_normalize_column).set_index("slide").reindex(columns=_NUMERIC_COLUMNS)
        table = table.replace(r"(?i)^\s*(na|n/a|none|null)?\s*$", "nan", regex=True).astype(float)
    except (KeyError, ValueError, csv.Error) as error:
        raise InputError(f"{usage}: {error}") from error
    missing = table.isna()
    has_incomplete_pair = (missing.width != missing.height) | (missing.bounds_x != missing.bounds_y)
    is_invalid = np.isinf(table).any(axis=1) | (table[["width", "height", "microns_per_pixel"]] <= 0).any(axis=1)
    if missing.all(axis=None) or has_incomplete_pair.any() or is_invalid.any():
        raise InputError(f"{usage}.")
    return {
        normalize_slide_name(name): SlideMetadata(
            size=None if np.isnan(width) else (width, height),
            bounds_offset=None if np.isnan(x) else (x, y),
            microns_per_pixel=None if np.isnan(resolution) else resolution,
            is_cropped=is_cropped_format(name),
        )
        for name, width, height, x, y, resolution in table.itertuples()
    }


def _normalize_column(name: str) -> str:
    name = re.sub(r"\W+", "_", name.strip().lower()).removeprefix("openslide_")
    return _COLUMN_SYNONYMS.get(name, name)


def _contains_rows(table: np.ndarray, rows: np.ndarray) -> bool:
    return table.ndim == 2 and set(map(tuple, rows.tolist())) <= set(map(tuple, table[:, :2].tolist()))


def _parse_attributes(attributes: dict[str, Any], is_stamp: bool) -> SlideMetadata:
    unit = attributes.get("unit", "um" if "tile_size_um" in attributes else "")
    unit = (unit.decode() if isinstance(unit, bytes) else str(unit)).casefold().removesuffix("s")
    unit = _UNIT_SYNONYMS.get(unit, unit) or None
    attributes = {name: value for name, value in attributes.items() if np.asarray(value).dtype.kind in "iuf"}
    if unit not in (None, "px"):
        tile_size = attributes.get("tile_size_um", attributes.get("tile_size", 0))
        return SlideMetadata(patch_size=float(tile_size) or None, unit=unit)

    # CLAM records lengths at the patches' pyramid level, and Trident at level 0.
    downsample = attributes.get("downsample", float(attributes.get("patch_level") == 0))
    nominal_size = float(np.max(attributes.get("patch_size", 0)))
    patch_size = float(attributes.get("patch_size_level0", nominal_size * np.max(downsample)))
    width, height = np.multiply(attributes.get("downsampled_level_dim", (0, 0)), downsample)
    size = float(attributes.get("level0_width", width)), float(attributes.get("level0_height", height))
    return SlideMetadata(
        size=size if all(size) else None,
        patch_size=patch_size or None,
        min_patch_size=nominal_size or None,
        unit="px" if patch_size or all(size) else unit,
        is_stamp=is_stamp,
    )
