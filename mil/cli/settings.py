"""Rejection of settings that the selected task would ignore."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from omegaconf import DictConfig, OmegaConf

from mil.api.job import Job
from mil.cli.arguments import KEYS, TASK_KEYS
from mil.exceptions import InputError

_DATA_TASKS = ("evaluate", "fit", "predict", "describe", "folds", "import")
# For each key pattern, the tasks that use it. The first match applies, and other keys apply to every task.
_TASKS_BY_KEY = {
    "dataset.scaling": ("evaluate", "fit"),
    "dataset*": _DATA_TASKS,
    "seed": _DATA_TASKS,  # also seeds generated data sets
    "method": ("evaluate", "fit", "predict"),  # task=predict trusts the classes of this method
    "method.*": ("evaluate", "fit"),
    "cv.inner_folds": ("evaluate", "fit", "folds", "import"),
    "cv.*": ("evaluate", "folds", "import"),
    "selection": ("evaluate", "import"),
    "scoring": ("evaluate", "fit", "import", "report"),
    "model": ("fit", "predict"),
    "output": ("predict", "describe", "folds", "report"),
    "report.*": ("report",),
    "trusted": ("predict",),
}
_HINTS = {
    "fit": "It fits once on all training bags, selects parameters on cv.inner_folds, and writes to model.",
    "predict": "The model file determines the method, its parameters and the scaling.",
    "report": "To select runs, use 'report.methods=[a,b]' and 'report.datasets=[a,b]'.",
}


def check_applicable_keys(job: Job) -> None:
    """Raise InputError if the user set a key that the job's task does not use."""
    task = job.config["task"]["name"]
    for key, override in job.overrides.items():
        tasks = next((tasks for pattern, tasks in _TASKS_BY_KEY.items() if fnmatchcase(key, pattern)), (task,))
        is_swept_by_experiment = job.experiment is not None and key in ("dataset", "method")
        if task not in tasks and not is_swept_by_experiment:
            hint = _HINTS.get(task, "Remove it, or set task.")
            raise InputError(f"{override} has no effect on task={task}, only on {', '.join(tasks)}. {hint}")


def check_added_keys(overrides: Iterable[str], config: DictConfig) -> None:
    """Raise InputError for a top-level `+key=value` that neither milbench nor an interpolation reads."""
    for override in overrides:
        key = override.lstrip("+").partition("=")[0]
        is_unknown = override.startswith("+") and key.isidentifier() and key not in (*KEYS, *TASK_KEYS, "trusted")
        if is_unknown and key in config and not OmegaConf.is_dict(config[key]):
            text = OmegaConf.to_yaml(config)
            if f"${{{key}" not in text and f":{key}" not in text:
                raise InputError(f"{override} has no effect: no setting uses the key {key!r}. See --help.")
