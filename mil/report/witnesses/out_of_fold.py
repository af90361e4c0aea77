"""Heat maps of a run's top witnesses, from its stored out-of-fold instance scores."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from mil.data.dataset import SLIDE
from mil.evaluation.diagnostics.witnesses import TopWitness
from mil.report.rendering import style
from mil.report.rendering.heat_map import Patches, draw_tiles
from mil.report.witnesses.geometry import estimate_tile_size
from mil.report.witnesses.maps import interleave_groups
from mil.report.witnesses.scored_bags import format_prediction
from mil.utils.files import escape_csv_formula

MAPS_PER_RUN = 3
_PANEL_INCHES = 3.4
_CHUNK_ROWS = 200_000


def draw_top_maps(figure: Figure, rows: Sequence[tuple[str, Path, Sequence[TopWitness]]]) -> None:
    """Draw a row of heat maps for each run, given as its label, its instances.csv and its top witnesses."""
    figure.set_size_inches(MAPS_PER_RUN * _PANEL_INCHES + 1, len(rows) * _PANEL_INCHES)
    subfigures = figure.subfigures(len(rows), squeeze=False).flat
    for subfigure, (label, path, witnesses) in zip(subfigures, rows, strict=True):
        top_witnesses = interleave_groups(witnesses, attrgetter("predicted"))[:MAPS_PER_RUN]
        instances = _read_first_repeat(path, [witness.bag for witness in top_witnesses])
        score_range = instances["score"].min(), instances["score"].max()
        subfigure.suptitle(style.escape_label(label), x=0.01, horizontalalignment="left", fontweight="bold")
        for number, witness in enumerate(top_witnesses, 1):
            slide = instances[instances["bag"] == escape_csv_formula(witness.bag)]
            heading = witness.bag
            if SLIDE in witness.columns and SLIDE in instances:
                slide = slide[slide[SLIDE] == escape_csv_formula(witness.columns[SLIDE])]
                heading += f": {witness.columns[SLIDE]}"
            axes = subfigure.add_subplot(1, MAPS_PER_RUN, number)
            coords = slide[["x", "y"]].to_numpy(float)
            patches = Patches(coords, estimate_tile_size(coords))
            flags = slide["predicted"].to_numpy() if "predicted" in instances else None
            tiles = draw_tiles(axes, patches, slide["score"].to_numpy(), flags, score_range, inches=_PANEL_INCHES)
            caption = format_prediction(witness.predicted, witness.predicted, witness.label, witness.probability)
            axes.set_title("\n".join(map(style.escape_label, [heading, *caption.split("; ")])), fontsize="medium")
            axes.set_axis_off()
        subfigure.colorbar(tiles, ax=subfigure.axes, label="Instance score")


def _read_first_repeat(path: Path, bag_ids: Sequence[str]) -> pd.DataFrame:
    stored_ids = [escape_csv_formula(bag_id) for bag_id in bag_ids]
    parts = []
    with pd.read_csv(path, dtype={"bag": str, SLIDE: str}, keep_default_na=False, chunksize=_CHUNK_ROWS) as chunks:
        for chunk in chunks:
            parts.append(chunk[(chunk["repeat"] == 0) & chunk["bag"].isin(stored_ids)])
            if chunk["repeat"].iloc[-1] > 0:
                break
    return pd.concat(parts)
