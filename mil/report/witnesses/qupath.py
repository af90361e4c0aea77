"""Export of witnesses as GeoJSON for QuPath 0.4 or later."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mil.data.dataset import Dataset
from mil.report.witnesses.geometry import PatchLocator
from mil.report.witnesses.options import SlideOptions
from mil.report.witnesses.scored_bags import ScoredBag
from mil.report.witnesses.slides import Slide, make_file_stems, split_slides

_TOP_INSTANCE_COUNT = 10  # Exported per bag if the method scores instances but does not label them.
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
# The Okabe-Ito palette, ordered by contrast with an H&E stain.
_COLOURS = ([0, 158, 115], [0, 114, 178], [230, 159, 0], [86, 180, 233], [213, 94, 0], [0, 0, 0])


def render_geojson(data: Dataset, bags: Sequence[ScoredBag], options: SlideOptions) -> dict[str, bytes]:
    """Return one feature collection per slide, by file name. It is empty for a slide without witnesses."""
    locator = PatchLocator(data, options)
    class_names = sorted({bag.class_name for bag in bags})
    slides = [(bag, slide) for bag in bags for slide in split_slides(data, bag.index)]
    stems = make_file_stems([slide.name for _, slide in slides])
    files = {}
    for (bag, slide), stem in zip(slides, stems, strict=True):
        colour = _COLOURS[class_names.index(bag.class_name) % len(_COLOURS)]
        features = _make_features(bag, slide, locator, {"name": bag.class_name, "color": colour})
        collection = {"type": "FeatureCollection", "generator": "milbench", "features": features}
        files[f"{stem}.geojson"] = json.dumps(collection, allow_nan=False).encode()
    return files


def _make_features(
    bag: ScoredBag, slide: Slide, locator: PatchLocator, classification: dict[str, Any]
) -> list[dict[str, Any]]:
    is_witness = _select_witnesses(bag)[slide.rows]
    if not is_witness.any():
        return []
    data = locator.data
    patches = locator.locate_patches(slide)
    corners = patches.corners[is_witness] - locator.get_bounds_offset(slide)
    features = []
    for row, corner in zip(slide.rows[is_witness], corners, strict=True):
        cells = {name: column[bag.index][row] for name, column in data.instance_columns.items()}
        properties = {
            "objectType": "detection",
            "name": str(row + 1 if data.instance_ids is None else data.instance_ids[bag.index][row]),
            "classification": classification,
            "measurements": {"score": float(f"{bag.instance_scores[row]:.7g}")},
            "metadata": {name: str(cell) for name, cell in cells.items() if not pd.isna(cell)},
        }
        ring = (corner + patches.size * _UNIT_SQUARE).round(6)
        square = {"type": "Polygon", "coordinates": [ring.tolist()]}
        features.append({"type": "Feature", "geometry": square, "properties": properties})
    return features


def _select_witnesses(bag: ScoredBag) -> np.ndarray:
    if bag.witness_flags is not None:
        return bag.witness_flags == 1
    is_witness = np.zeros(len(bag.instance_scores), bool)
    if bag.is_predicted:
        is_witness[np.argsort(-bag.instance_scores, kind="stable")[:_TOP_INSTANCE_COUNT]] = True
    return is_witness
