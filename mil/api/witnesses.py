"""Visualisation and export of a model's witnesses."""

from numbers import Integral
from pathlib import Path
from typing import Any

from mil.data import Dataset
from mil.exceptions import InputError
from mil.persistence.model import Model
from mil.report.rendering.writer import write_outputs
from mil.report.witnesses.maps import DEFAULT_MAX_BAGS, HeatMap, make_heat_maps
from mil.report.witnesses.options import SlideOptions, expand_path
from mil.report.witnesses.qupath import render_geojson
from mil.report.witnesses.scored_bags import ScoredBag, split_prediction


def heat_maps(
    model: Any, data: Dataset, *, label: Any = None, most: int = DEFAULT_MAX_BAGS, slides: SlideOptions | None = None
) -> list[HeatMap]:
    """Draw the instance scores of the highest-scoring bags, as `task=predict` does.

    Parameters
    ----------
    model : Model or estimator
        The result of `mil.fit` or `mil.load_model`, or any fitted estimator that scores instances.
    data : Dataset
        Unscaled bags with instance coordinates. To draw specific bags, pass `data.take(rows)`.
    label : label, optional
        The class to show. Defaults to the positive class, or to each bag's predicted class if there are more than two.
    most : int, default=20
        The maximum number of bags to draw.
    slides : SlideOptions, optional
        The thumbnails to draw over, their scale, and the patch geometry.

    Returns
    -------
    list of HeatMap
        One per slide, by descending bag score. A notebook displays each as an image, and `save(folder)` writes it.

    Raises
    ------
    mil.InputError
        If aligning the thumbnails requires a setting that is missing from `slides`.
    """
    if isinstance(most, bool) or not isinstance(most, Integral) or most < 0:
        raise InputError(f"most must be a non-negative number of bags; got {most!r}.")
    return make_heat_maps(data, _score_bags(model, data, label), most, slides or SlideOptions())


def export_witnesses(
    model: Any,
    data: Dataset,
    folder: str | Path,
    *,
    label: Any = None,
    slides: SlideOptions | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write each slide's witnesses as a GeoJSON file for QuPath, as `task=predict geojson=true` does.

    A witness is a square detection in level-0 pixels, with its class and score. If the method scores instances but
    does not label them, the ten highest instances of each bag that is assigned the class are exported.

    Parameters
    ----------
    model : Model or estimator
        The result of `mil.fit` or `mil.load_model`, or any fitted estimator that scores instances.
    data : Dataset
        Unscaled bags with instance coordinates.
    folder : str or Path
        The output directory, which is created if necessary. Each file is named after its slide.
    label : label, optional
        The class to export. Defaults to the positive class, or to each bag's predicted class if there are more.
    slides : SlideOptions, optional
        The patch size, resolution and bounds offsets, if the feature files do not record them.
    overwrite : bool, default=False
        Whether to replace files that milbench did not write, or that were modified since.

    Returns
    -------
    list of Path
        One file per slide, including slides without witnesses.

    Raises
    ------
    mil.InputError
        If a required setting is missing from `slides`, or a user's file would be replaced. Nothing is written.
    """
    contents = render_geojson(data, _score_bags(model, data, label), slides or SlideOptions())
    files = {expand_path(folder) / name: content for name, content in contents.items()}
    write_outputs(files, overwrite)
    return list(files)


def _score_bags(model: Any, data: Dataset, label: Any) -> list[ScoredBag]:
    if not isinstance(data, Dataset) or data.coords is None:
        raise InputError(
            "data must be a Dataset whose instances have coordinates. Bag files store them as `coords`; read a table "
            "with coordinate_columns=['x', 'y']."
        )
    model = model if isinstance(model, Model) else Model.of(model)
    prediction = model.apply(data, label=label)
    if not prediction.has_instances:
        raise InputError(f"{model.name} scores whole bags only. Fit a method that scores instances, such as auto.")
    return split_prediction(prediction, model.classes_.tolist(), label)
