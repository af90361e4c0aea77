"""Composition of the command line's configs from Python, so that names mean the same in both interfaces."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import mil.data
from mil.api.job import Job
from mil.data import Dataset
from mil.evaluation import Method
from mil.exceptions import InputError
from mil.utils.files import get_resource_path

_PLACEHOLDER_METHOD = "max_norm"  # composed when the method is an object; no config overrides its settings


@dataclass(frozen=True)
class Settings:
    """A caller's settings. `values` is keyed like the command line, and None keeps the configured default."""

    values: Mapping[str, Any]
    experiment: str | None = None

    def build_jobs(self, data: str | Dataset, method: str | Method) -> list[tuple[Job, Method]]:
        """Return a job and its method for the data set, or for each member if `data` names a family."""
        choices = {"experiment": self.experiment} if self.experiment else {}
        choices |= _get_dataset_choices(data)
        choices["method"] = method if isinstance(method, str) else _PLACEHOLDER_METHOD
        values = {key: _to_builtin(value) for key, value in self.values.items() if value is not None}
        if "cv.train_per_class" in values:
            values.setdefault("cv.folds", None)
        overrides = {key: f"{key}={text}" for key, text in choices.items()}
        overrides |= {key: f"{key}={_format_override(value)}" for key, value in values.items()}
        job = Job(_compose_job_config(choices, overrides), "milbench", overrides, experiment=self.experiment)
        if isinstance(data, Dataset):  # its loader options are unknown, and it cannot be redrawn
            retained = {key: job.config["dataset"].get(key) for key in ("name", "scaling")}
            job = replace(job, config=job.config | {"dataset": retained})
        if not (isinstance(data, str) and isinstance(method, str)):  # no command line reproduces this run
            job = replace(job, program="")
        return [
            (member, member.build_method() if isinstance(method, str) else method) for member in job.expand_members()
        ]


def _get_dataset_choices(data: str | Dataset) -> dict[str, str]:
    """Return the benchmark config, and the member that a name such as `newsgroups/sci.space` selects."""
    if isinstance(data, Dataset):
        family = data.name.partition("/")[0]
        return {"dataset": family if data.benchmark and family in _list_choices("dataset") else "file"}
    family, _, member = data.partition("/")
    if family not in mil.data.names():
        hint = " To read a file or a directory, use mil.data.read." if Path(data).exists() or Path(data).suffix else ""
        raise InputError(f"Unknown data set {data!r}. Valid values: {', '.join(mil.data.names())}.{hint}")
    members = mil.data.members(family)
    if member and (members is None or "/" in member):
        raise InputError(f"{data!r} names options of {family}. Pass mil.data.load({data!r}) instead.")
    if members is None or not member:
        return {"dataset": family}
    return {"dataset": family, f"dataset.{members[0]}": _format_override(member)}


def _compose_job_config(choices: Mapping[str, str], overrides: Mapping[str, str]) -> dict[str, Any]:
    from omegaconf import OmegaConf

    for group in ("method", "experiment"):
        if group in choices and choices[group] not in _list_choices(group):
            raise InputError(f"Unknown {group} {choices[group]!r}. Valid values: {', '.join(_list_choices(group))}.")
    arguments = [f"++{text}" if "." in key else text for key, text in overrides.items()]
    config: Any = OmegaConf.to_container(compose_config(arguments), resolve=True)
    return config


def compose_config(overrides: Sequence[str], include_hydra: bool = False) -> Any:
    from hydra import compose

    with _use_builtin_configs():
        return compose("config", list(overrides), return_hydra_config=include_hydra)


@contextmanager
def _use_builtin_configs() -> Iterator[None]:
    """Preserve Hydra's global state, which a caller that is itself a Hydra application still needs."""
    from hydra import initialize_config_dir
    from hydra.core.global_hydra import GlobalHydra

    caller_state = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(get_resource_path("conf")), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = caller_state


def _list_choices(group: str) -> Sequence[str]:
    return sorted(path.stem for path in (get_resource_path("conf") / group).glob("*.yaml"))


def _to_builtin(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _format_override(value: Any) -> str:
    """Format a value for the override grammar, quoting only strings that are not plain names."""
    if isinstance(value, str) and value.replace(".", "_").isidentifier():
        return value
    return json.dumps(value, default=str, separators=(",", ":"))
