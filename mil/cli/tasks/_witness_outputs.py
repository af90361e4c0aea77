"""The heat maps and GeoJSON files of `task=predict`."""

from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from mil.api.job import Job
from mil.cli.terminal import out, print_warnings
from mil.exceptions import InputError
from mil.persistence.model import Model
from mil.persistence.prediction import Prediction
from mil.report.rendering.writer import write_outputs
from mil.report.witnesses.geometry import PlacementError
from mil.report.witnesses.maps import DEFAULT_MAX_BAGS, make_heat_maps
from mil.report.witnesses.options import SlideOptions
from mil.report.witnesses.qupath import render_geojson
from mil.report.witnesses.scored_bags import split_prediction
from mil.utils.output_files import remove_own_outputs


@dataclass
class WitnessOutputs:
    """Rendered files, the lines that announce them, and an error to raise once the other outputs are written."""

    heat_map_directory: Path
    geojson_directory: Path
    files: dict[Path, bytes] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    error: PlacementError | None = None

    def write(self, overwrite: bool) -> None:
        """Write the files, delete those of an earlier run, and raise `error` if there is one."""
        write_outputs(self.files, overwrite, manifest_in_parent=True)
        for directory, pattern in ((self.heat_map_directory, "*.png"), (self.geojson_directory, "*.geojson")):
            if stale_files := set(directory.glob(pattern)) - self.files.keys():
                remove_own_outputs(stale_files)
                with suppress(OSError):  # The directory is not empty.
                    directory.rmdir()
        for message in self.messages:
            out.print(message)
        if self.error:
            raise self.error


@dataclass(frozen=True)
class WitnessOptions:
    """The settings of `task=predict` for heat maps and GeoJSON files."""

    label: Any
    max_bags: int
    geojson: bool
    slides: SlideOptions

    @classmethod
    def from_job(cls, job: Job) -> Self:
        max_bags = job.config.get("heatmaps")
        if max_bags is not None and (isinstance(max_bags, bool) or not isinstance(max_bags, int) or max_bags < 0):
            raise InputError(f"heatmaps must be the maximum number of bags to draw, or 0 for none; got {max_bags!r}.")
        geojson = job.config.get("geojson", False)
        if not isinstance(geojson, bool):
            raise InputError(f"geojson must be true or false; got {geojson!r}. The files are written next to output.")
        slides = SlideOptions(**{option.name: job.config.get(option.name) for option in fields(SlideOptions)})
        return cls(job.config.get("label"), DEFAULT_MAX_BAGS if max_bags is None else max_bags, geojson, slides)

    def render(self, model: Model, prediction: Prediction, output: Path) -> WitnessOutputs:
        """Render the files for the directories `<stem>_heatmaps` and `<stem>_geojson` next to `output`."""
        outputs = WitnessOutputs(output.parent / f"{output.stem}_heatmaps", output.parent / f"{output.stem}_geojson")
        data = prediction.data
        if not prediction.has_instances or data.coords is None:
            self._reject_unusable_settings(model, prediction)
            return outputs
        bags = split_prediction(prediction, model.classes_.tolist(), self.label)
        try:
            with print_warnings():
                heat_maps = make_heat_maps(data, bags, self.max_bags, self.slides)
            if heat_maps:
                outputs.files |= {outputs.heat_map_directory / item.file_name: item.png() for item in heat_maps}
                scope = f" of the top {self.max_bags} bags (heatmaps={len(bags)} draws all)" * (
                    self.max_bags < len(bags)
                )
                outputs.messages.append(f"Heat maps{scope}: {outputs.heat_map_directory}")
            if self.geojson:
                contents = render_geojson(data, bags, self.slides)
                outputs.files |= {outputs.geojson_directory / name: content for name, content in contents.items()}
                outputs.messages.append(f"Witnesses for QuPath, one file per slide: {outputs.geojson_directory}")
        except PlacementError as error:
            outputs.error = error
        return outputs

    def _reject_unusable_settings(self, model: Model, prediction: Prediction) -> None:
        keys = ["geojson"] * self.geojson + [name for name, value in vars(self.slides).items() if value is not None]
        if prediction.has_instances:
            requirement = (
                f"the instances' coordinates, which {prediction.data.name} lacks. Bag files store them as `coords`; "
                "for a table, add 'dataset.coordinate_columns=[x,y]'"
            )
        else:
            keys += ["label"] * (self.label is not None)
            requirement = f"instance scores, which {model.name} does not produce"
        if keys:
            raise InputError(f"{keys[0]}= needs {requirement}.")
