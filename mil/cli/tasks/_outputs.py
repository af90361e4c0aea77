"""Validation of a task's output paths before it does any work."""

import os
import tempfile
from pathlib import Path

from mil.api.job import Job
from mil.data.layouts.discovery import expand_path
from mil.data.options import as_list
from mil.exceptions import InputError
from mil.persistence.file import check_model_path
from mil.utils.output_files import check_replaceable


def check_output(job: Job, key: str, path: Path) -> None:
    """Check that `path`, from the setting `key`, is writable and is neither an input nor a user file."""
    for description, name in _list_inputs(job):
        if (key, description) != ("model", "model file") and _is_same_file(path, Path(str(name)).expanduser()):
            raise InputError(f"Writing {path} would overwrite the {description}. Give {key} another name.")
    if path.is_dir():
        raise InputError(f"{path} is a directory. Set {key} to a file name.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only, or not a regular file. Give {key} another name.")
    if key == "model":
        check_model_path(path, job.overwrite)
    else:
        check_replaceable([path], job.overwrite)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent} ({error.strerror}). Give {key} another directory.") from error


def _list_inputs(job: Job) -> list[tuple[str, str | Path]]:
    dataset = job.config["dataset"]
    inputs = [("data file", name) for name in as_list(dataset.get("path"))]
    inputs += [("model file", name) for name in as_list(job.config["model"])]
    for description, option in (("label table", "labels"), ("split file", "split_file")):
        inputs += [(description, file) for name in as_list(dataset.get(option)) for file in expand_path(str(name))]
    return inputs


def _is_same_file(first: Path, second: Path) -> bool:
    return first.resolve() == second.resolve() or (first.exists() and second.exists() and first.samefile(second))
