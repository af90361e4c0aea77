"""A resolved config, and the construction of the objects that it describes."""

import inspect
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import mil.data
from mil.bags import Bags, check_memory_to_load
from mil.data import Dataset
from mil.evaluation import Method, Protocol, Run
from mil.exceptions import InputError

_CV_KEYS = ("repeats", "folds", "inner_folds", "train_per_class", "one_pass")
SPLIT_KEYS = ("repeats", "folds", "train_per_class")  # the `cv` keys that a predefined split determines
_AUTO_SCALINGS = ("standard", "minmax")
_NON_LOADER_KEYS = ("name", "scaling", "gamma", "redraw")


def check_resources(n_jobs: Any, memory_gb: Any) -> None:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of workers, or -1 for one per core; got {n_jobs!r}.")
    if memory_gb is not None and not (isinstance(memory_gb, int | float) and memory_gb > 0):
        raise InputError(f"memory_gb must be a number above 0; got {memory_gb!r}.")


@dataclass(frozen=True)
class Job:
    """The settings of one task.

    Attributes
    ----------
    config : dict
        All settings, as plain dicts and lists.
    program : str
        The start of the shell command that repeats the job.
    overrides : dict
        The `key=value` argument of each key that the user set.
    member : dict
        The key and value that `expand_members` substituted for `all` or for a list.
    experiment : str or None
        The selected experiment.
    """

    config: dict[str, Any]
    program: str
    overrides: dict[str, str] = field(default_factory=dict)
    member: dict[str, str] = field(default_factory=dict)
    experiment: str | None = None

    @property
    def command(self) -> str:
        """The shell command that repeats the job, or an empty string if there is none."""
        return self.program and " ".join([self.program, *map(shlex.quote, self.overrides.values())])

    @property
    def results_dir(self) -> Path:
        return self.get_path("results_dir", "results/runs")

    @property
    def overwrite(self) -> bool:
        value = self.config.get("overwrite", False)
        if not isinstance(value, bool):
            raise InputError(f"overwrite must be true or false; got {value!r}.")
        return value

    def get_path(self, key: str, example: str) -> Path:
        """Return the required path setting `key`."""
        if self.config[key] is None:
            raise InputError(f"task={self.config['task']['name']} needs {key}, such as {key}={example}.")
        return Path(str(self.config[key])).expanduser()

    def build_method(self) -> Method:
        return Method.from_config(self.config["method"])

    def build_protocol(self, method: Method | None = None) -> Protocol:
        """Return the protocol for `method`, which defaults to the configured method."""
        config = self.config
        unknown = [key for key in config["cv"] if key not in _CV_KEYS]
        if unknown:
            raise InputError(f"Unknown key cv.{unknown[0]}. Valid keys: {', '.join(_CV_KEYS)}.")
        cv = dict(config["cv"])
        # Values from YAML files yield to the user's other settings. Protocol rejects conflicts among the user's own.
        if cv["folds"] is not None and "cv.train_per_class" not in self.overrides:
            cv["train_per_class"] = None
        if config["selection"] == "best_of_grid" and "cv.one_pass" not in self.overrides:
            cv["one_pass"] = True
        scaling = config["dataset"].get("scaling", "standard")
        scaling = "none" if scaling is None or scaling is False else scaling
        if scaling == "auto":  # without a grid, inner folds would be needed only to select the scaling
            has_grid = len((method or self.build_method()).points()) > 1
            scaling = _AUTO_SCALINGS if has_grid else _AUTO_SCALINGS[0]
        settings: dict[str, Any] = {key: config.get(key) for key in ("seed", "selection", "scoring")}
        return Protocol(**cv, **settings, scaling=scaling)

    def build_run(self, data: Dataset, method: Method | None = None) -> Run:
        """Return the evaluation of `method`, which defaults to the configured method, on `data`."""
        dataset = self.config["dataset"]
        method = method or self.build_method()
        source = {key: value for key, value in dataset.items() if value is not None}
        redraw = self._redraw_data if dataset.get("redraw") else None
        protocol = self.build_protocol(method)
        if data.split is not None:
            is_draw = "cv.train_per_class" in self.overrides
            defaults = {key: getattr(Protocol, key) for key in SPLIT_KEYS if f"cv.{key}" not in self.overrides}
            protocol = protocol if is_draw else replace(protocol, **defaults)
        return Run(data, method, protocol, source, self.command, redraw, self.experiment)

    def _redraw_data(self, repeat: int) -> Dataset:
        return self.load_data(seed=self.config["dataset"]["seed"] * 1_000_000 + repeat)

    def get_resources(self) -> dict[str, Any]:
        """Return the arguments of `evaluate` that control where it runs."""
        check_resources(self.config["n_jobs"], self.config["memory_gb"])
        return {key: self.config[key] for key in ("n_jobs", "memory_gb", "scheduler")}

    def check_memory(self, data: Dataset) -> None:
        """Refuse streamed bags that the method would have to load but cannot. Used as `on_open`, before reading."""
        if isinstance(data.bags, Bags):
            method = self.build_method()
            check_memory_to_load(method.build(), data.bags, method.name, self.get_resources()["memory_gb"])

    def load_data(self, **extra: Any) -> Dataset:
        """Load the benchmark or read the file. `extra` overrides the loader's or reader's options."""
        dataset = self.config["dataset"]
        options = {k: v for k, v in dataset.items() if k not in _NON_LOADER_KEYS and v is not None} | extra
        if dataset["name"] != "file":
            return mil.data.load(dataset["name"], **options)
        if "path" not in options:
            raise InputError("dataset=file needs the file's path, such as dataset.path=bags.csv.")
        valid = inspect.signature(mil.data.read).parameters
        if unknown := [key for key in options if key not in valid]:
            raise InputError(f"Unknown key dataset.{unknown[0]}. Valid keys: scaling, {', '.join(valid)}.")
        options.setdefault("memory_gb", self.get_resources()["memory_gb"])
        return mil.data.read(Path(str(options.pop("path"))).expanduser(), **options)

    def expand_members(self) -> list[Job]:
        """Return one job per member for `dataset.group=all` or `dataset.species=[1,2]`, and otherwise this job.

        A member name may set further options: `brca/TP53` sets the cohort and the target of TCGA.
        """
        dataset = self.config["dataset"]
        members = mil.data.members(dataset["name"]) if dataset.get("name") in mil.data.names() else None
        selected = dataset.get(members[0]) if members else None
        if isinstance(selected, str) and "/" in selected:
            return [self._select_member(selected)]
        if members is None or not (selected == "all" or (isinstance(selected, list) and selected)):
            return [self]
        return [self._select_member(name) for name in (members[1] if selected == "all" else selected)]

    def _select_member(self, name: Any) -> Job:
        dataset = self.config["dataset"]
        entry = mil.data.catalogue.get_entry(dataset["name"])
        keys = [entry["option"], *entry.get("further_options", [])]
        first, *further = name.split("/", len(keys) - 1) if isinstance(name, str) else [name]
        values = [first, *(int(part) if part.isdecimal() else part for part in further)]
        options = dict(zip(keys, values, strict=False))
        member = {f"dataset.{key}": str(value) for key, value in options.items()}
        others = {key: override for key, override in self.overrides.items() if key not in member}
        return replace(
            self,
            config=self.config | {"dataset": dataset | options},
            overrides=others | {key: f"{key}={value}" for key, value in member.items()},
            member=member,
        )
