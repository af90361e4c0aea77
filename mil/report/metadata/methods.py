"""Display names and order of methods, from their configs, and a run's departure from the built-in config."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from mil.evaluation.metrics.definitions import METRICS
from mil.evaluation.protocol import Method
from mil.evaluation.results.schema import flatten_config
from mil.utils.files import get_resource_path

SELECTION_LABELS = {"nested": "nested", "best_of_grid": "best-of-grid (optimistic)"}
UNTUNED = "untuned"
OTHER_SETTINGS = "other settings"
# The config files with which each kind of experiment overrides a method's grid.
_GRID_OVERRIDES = (
    ("grid_overrides/{name}", "grid_overrides/datasets/{dataset}/{name}"),
    ("grid_overrides/classic/{name}",),
    ("grid_overrides/embeddings/{name}",),
    ("grid_overrides/detection/{name}", "grid_overrides/datasets/{dataset}/{name}"),
)
_IGNORED_PARAMETERS = ("name", "_target_", "device")


@dataclass(frozen=True)
class MethodInfo:
    """The `_about_` block of a method's config. docs/results.md describes its keys."""

    label: str
    order: float = math.inf
    origin: str = ""
    published: Sequence[str] = ()
    headline: bool = False
    ablations: str = ""
    look: Sequence[str] = ()
    cite: Sequence[str] = ()
    ablation_of: str = ""

    @property
    def name(self) -> str:
        return f"{self.label} ({self.origin})" if self.origin else self.label


@cache
def load_builtin_methods() -> dict[str, MethodInfo]:
    """Return the built-in methods in display order. Files are read separately, so that no block is inherited."""
    paths = (get_resource_path("conf") / "method").glob("*.yaml")
    configs = {path.stem: yaml.safe_load(path.read_text(encoding="utf-8")) for path in paths}
    methods = {name: MethodInfo(**config["_about_"]) for name, config in configs.items() if "_about_" in config}
    return dict(sorted(methods.items(), key=lambda item: (item[1].order, item[0])))


def get_method_info(name: str, stored_block: Mapping[str, Any] | None = None) -> MethodInfo:
    """Return a method's display settings. `stored_block`, from a run's summary, applies to a user's method."""
    methods = load_builtin_methods()
    if name in methods:
        return methods[name]
    for parent, info in methods.items():
        if info.ablations and name.startswith(info.ablations):
            component = name.removeprefix(info.ablations).replace("_", " ")
            return MethodInfo(f"{info.label} without {component}", cite=info.cite, ablation_of=parent)
    label = (stored_block or {}).get("label")
    cite = (stored_block or {}).get("cite") or ()
    # A config that extends a built-in method inherits that method's label through Hydra.
    if label is None or any(label == info.label for info in methods.values()):
        label = name
    return MethodInfo(str(label), cite=[cite] if isinstance(cite, str) else list(map(str, cite)))


def resolve_method_name(record: Mapping[str, Any]) -> str:
    """Return the method name under which a summary or failure record is shown.

    A different class that uses a built-in method's name gets neither its label nor its published results.
    """
    name = str(record["method"])
    if record.get("imported"):
        return name
    class_name = find_substituted_class(_get_config_name(name), record.get("config", {}))
    return f"{class_name} named {name}" if class_name else name


def find_departure(record: Mapping[str, Any]) -> str:
    """Return how a run's parameters differ from those of the built-in method of its name, or an empty string."""
    if record.get("imported"):
        return ""
    return compare_parameters(_get_config_name(resolve_method_name(record)), record.get("config", {}))


def format_method_label(info: MethodInfo, departure: str, oracle: bool, imported: bool, scoring: str) -> str:
    qualifiers = [departure] if departure else []
    if oracle and "oracle" not in info.name:
        qualifiers.append("oracle")
    if imported:
        qualifiers.append("imported")
    if scoring:
        qualifiers.append(f"selected by {get_metric_label(scoring)}")
    return f"{info.name} ({', '.join(qualifiers)})" if qualifiers else info.name


def format_run_label(summary: Mapping[str, Any]) -> str:
    info = get_method_info(resolve_method_name(summary), summary.get("about"))
    scoring = summary["config"].get("scoring") or ""
    if scoring == next(iter(summary["per_repeat"])):
        scoring = ""
    return format_method_label(info, find_departure(summary), summary["oracle"], bool(summary.get("imported")), scoring)


def get_metric_label(metric: str) -> str:
    return METRICS[metric].label if metric in METRICS else metric


def get_selection_label(selection: str) -> str:
    return SELECTION_LABELS.get(selection, selection)


def _get_config_name(name: str) -> str:
    """Map a built-in method's label, such as SVR-SVM, to its config name."""
    return next((key for key, info in load_builtin_methods().items() if name in (info.label, info.name)), name)


def find_substituted_class(name: str, config: Mapping[str, Any]) -> str:
    """Return the run's class name if the built-in method `name` has a different class, or an empty string."""
    target = config.get("method", {}).get("_target_")
    files = _list_config_files(name, None)
    if target is None or not files:
        return ""
    class_name = target.rpartition(".")[2]
    is_builtin = target.startswith("mil.") and class_name == _compose_method(files)["_target_"].rpartition(".")[2]
    return "" if is_builtin else class_name


def compare_parameters(name: str, config: Mapping[str, Any]) -> str:
    """Return `UNTUNED` or `OTHER_SETTINGS`, or an empty string if the parameters match the built-in method's."""
    if "_target_" not in config.get("method", {}) or not _list_config_files(name, None):
        return ""
    dataset = config.get("dataset", {}).get("name")
    parameters = _extract_parameters(config["method"])
    defaults = _load_parameters(_list_config_files(name, dataset))
    variants = (_load_parameters(_list_config_files(name, dataset, overrides)) for overrides in _GRID_OVERRIDES)
    if parameters == defaults or parameters in variants:
        return ""
    return UNTUNED if _has_grid(defaults) and not _has_grid(parameters) else OTHER_SETTINGS


def _has_grid(parameters: dict[str, Any]) -> bool:
    return any(isinstance(value, list) and len(value) > 1 for value in parameters.values())


def _extract_parameters(method: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in flatten_config(method).items() if key not in _IGNORED_PARAMETERS}


def _list_config_files(name: str, dataset: str | None, overrides: tuple[str, ...] = ()) -> tuple[Path, ...]:
    """Return the files that define a method's config, in the order of `conf/config.yaml`."""
    paths = _index_configs(get_resource_path("conf"))
    if f"method/{name}" not in paths:
        return ()
    keys = [f"dataset/{dataset}", f"method/{name}", f"dataset_overrides/{dataset}/{name}"]
    keys += [pattern.format(name=name, dataset=dataset) for pattern in overrides]
    return tuple(paths[key] for key in keys if key in paths)


@cache
def _index_configs(directory: Path) -> dict[str, Path]:
    return {path.relative_to(directory).with_suffix("").as_posix(): path for path in directory.rglob("*.yaml")}


@cache
def _load_parameters(files: tuple[Path, ...]) -> dict[str, Any]:
    return _extract_parameters(Method.from_config(_compose_method(files)).config())


@cache
def _compose_method(files: tuple[Path, ...]) -> dict[str, Any]:
    """Merge the files as Hydra would. Calling Hydra for every run of a report would take minutes."""
    from omegaconf import OmegaConf

    config: Any = OmegaConf.merge(*(layer for path in files for layer in _load_layers(path)))
    method: Any = OmegaConf.to_container(config.method, resolve=True)
    return method


@cache
def _load_layers(path: Path) -> list[dict[str, Any]]:
    """Return the configs of a file's `defaults` list, followed by its own."""
    from omegaconf import OmegaConf

    config: Any = OmegaConf.to_container(OmegaConf.load(path))
    layers = []
    for parent in config.pop("defaults", ()):
        if parent != "_self_":
            directory = get_resource_path("conf") if parent.startswith("/") else path.parent
            layers += _load_layers(directory / f"{parent.lstrip('/').partition('@')[0]}.yaml")
    if path.read_text(encoding="utf-8").startswith("# @package _global_"):
        return [*layers, config]
    return [*layers, {"dataset" if path.parent.name == "dataset" else "method": config}]
