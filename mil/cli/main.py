"""The Hydra entry point."""

import argparse
import errno
import os
import sys
import traceback
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

import mil
from mil.api.job import Job
from mil.cli import sweep
from mil.cli.arguments import (
    format_choices,
    format_command,
    get_config_directories,
    get_recorded_overrides,
    normalize_arguments,
)
from mil.cli.settings import check_added_keys, check_applicable_keys
from mil.cli.sweep import RunStatus
from mil.cli.terminal import err, out, print_list_hint, print_warnings
from mil.evaluation.results.store import create_writable_directory
from mil.exceptions import InputError
from mil.utils.files import get_resource_path
from mil.utils.memory import configure_allocator

_USER_ERRORS = (InputError, HydraException, OmegaConfBaseException, yaml.YAMLError)

OmegaConf.register_new_resolver("unique", lambda: uuid.uuid4().hex[:8], use_cache=True, replace=True)
OmegaConf.register_new_resolver("expanduser", lambda path: os.path.expanduser(str(path)), replace=True)
OmegaConf.register_new_resolver("choices", lambda: format_choices(_get_config_roots()), replace=True)


def _get_config_roots() -> list[Path]:
    return [get_resource_path("conf"), *get_config_directories(sys.argv[1:])]


def main() -> None:
    if "--version" in sys.argv[1:]:  # Hydra would print its own
        out.print(f"milbench {mil.__version__}")
        return
    configure_allocator()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # propagate errors to the handlers below
    try:
        sys.argv[1:] = normalize_arguments(sys.argv[1:], _get_config_roots())
        with _allow_lazy_help():
            hydra.main(str(get_resource_path("conf")), "config", version_base="1.3")(_run_job)()
    except KeyboardInterrupt:
        SweepFailures.print_summary()
        err.print("\nInterrupted. Finished folds are stored: the same command resumes the run.")
        sys.exit(130)
    except Exception as error:
        SweepFailures.print_summary()
        _print_error(error)
        sys.exit(1)


@contextmanager
def _allow_lazy_help() -> Iterator[None]:
    """Work around argparse, which rejects the lazy help object that Hydra 1.3 passes for --shell-completion."""
    parser: Any = argparse.ArgumentParser
    check = parser._check_help
    parser._check_help = lambda self, action: isinstance(action.help, str) and check(self, action)
    try:
        yield
    finally:
        parser._check_help = check


class SweepFailures(Callback):
    """Prints the summary table and the failed runs at the end of a sweep."""

    sweep_directory: ClassVar[Path | None] = None  # Hydra calls no hook when a submitted job is killed, or on Ctrl-C

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            create_writable_directory(Path(str(config.results_dir)).expanduser())
        except InputError as error:  # Hydra would downgrade it to a warning
            _print_error(error)
            sys.exit(1)
        # Left unresolved, so that an invalid interpolation fails only its own run.
        settings: Any = OmegaConf.to_container(config.hydra)
        from_file = [f"{key}={value}" for key, value in (settings["sweeper"].get("params") or {}).items()]
        overrides = OverridesParser.create().parse_overrides([*from_file, *settings["overrides"]["task"]])
        swept = {override.key_or_group: override.is_sweep_override() for override in overrides}
        SweepFailures.sweep_directory = Path(config.hydra.sweep.dir)
        sweep.write_swept_keys(SweepFailures.sweep_directory, [key for key, varies in swept.items() if varies])
        if "submitit_folder" in config.hydra.launcher:
            err.print(f"Submitting the jobs. Their output goes to {config.hydra.sweep.dir}/.submitit.")

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        _exit_if_failed(self.print_summary())

    @classmethod
    def print_summary(cls) -> list[RunStatus]:
        """Print the active sweep's table, at most once."""
        directory, cls.sweep_directory = cls.sweep_directory, None
        statuses = sweep.read_statuses(directory) if directory else []
        sweep.print_summary(statuses)
        return statuses


def _run_job(config: DictConfig) -> None:
    state = HydraConfig.get()
    in_sweep = state.mode == RunMode.MULTIRUN
    user_directories = [s.path for s in state.runtime.config_sources if s.provider == "command-line"]
    _extend_import_path(user_directories)
    overrides = {
        key.lstrip("+"): value for key, _, value in (override.partition("=") for override in state.overrides.task)
    }
    keys = sweep.read_swept_keys(Path(state.sweep.dir)) if in_sweep else []
    job_status = RunStatus(
        format_command(state.overrides.task, user_directories), {key: overrides.get(key, "") for key in keys}
    )
    with print_warnings():
        jobs = []
        with _capture_failure(job_status):
            check_added_keys(state.overrides.task, config)
            plain: Any = OmegaConf.to_container(config, resolve=True)
            plain["method"].setdefault("name", state.runtime.choices.get("method"))
            program = format_command([], user_directories)
            experiment = state.runtime.choices.get("experiment")
            jobs = Job(
                plain, program, get_recorded_overrides(state.overrides.task), experiment=experiment
            ).expand_members()
        statuses = [RunStatus(job.command, job_status.swept_values | job.member) for job in jobs] or [job_status]

        def save_statuses() -> None:
            if in_sweep:
                sweep.write_statuses(Path(state.runtime.output_dir), statuses)

        save_statuses()
        for job, status in zip(jobs, statuses, strict=False):
            if status.swept_values:
                out.print(f"\n== {status.heading}", style="bold")
            with _capture_failure(status, job):
                check_applicable_keys(job)
                status.record_success(import_module(f"mil.cli.tasks.{job.config['task']['name']}").run(job))
            save_statuses()
    if not in_sweep:
        sweep.print_summary(statuses)
        _exit_if_failed(statuses, print_failures=len(statuses) > 1)


@contextmanager
def _capture_failure(status: RunStatus, job: Job | None = None) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:  # sys.exit in a user's module must not end the sweep
        status.record_failure(_print_error(error))
        if job and _expected_a_list(error):
            with suppress(InputError):  # an invalid method config must not mask the original error
                print_list_hint(job.build_method())


def _expected_a_list(error: BaseException) -> bool:
    """Return whether `error` is typical of code that expected a list and received one of its items."""
    patterns = ("not iterable", "not subscriptable", "has no len()", "cannot unpack", "array-like", "'list'", "'tuple'")
    return isinstance(error, TypeError | ValueError) and any(pattern in str(error) for pattern in patterns)


def _print_error(error: BaseException) -> str:
    """Print `error` and return its message. Only programming errors get a traceback."""
    message = str(error).strip()
    if isinstance(error, _get_imported_classes("submitit.core.utils", "UncompletedJobError", "FailedSubmissionError")):
        message = f"A submitted job did not finish. The same command resumes it.\n{message}"
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        location = error.filename or "a file"
        message = f"Cannot write {location}: {error.strerror}. Free some space, and repeat the command."
    elif not isinstance(
        error, _USER_ERRORS + _get_imported_classes("sklearn.utils._param_validation", "InvalidParameterError")
    ):
        message = f"{type(error).__name__}: {message}"
        if not isinstance(error, OSError | MemoryError):
            traceback.print_exception(error)
    err.print(f"Error: {message}", style="red")
    return message


def _get_imported_classes(module: str, *names: str) -> tuple[type, ...]:
    """Return classes of `module` without importing it: a module that is not imported has raised nothing."""
    return tuple(cls for name in names if (cls := getattr(sys.modules.get(module), name, None)))


def _extend_import_path(config_directories: list[str]) -> None:
    """Make a user's classes importable from the working directory and from beside their YAML files."""
    directories = [Path.cwd(), *(Path(directory, part) for part in ("", "method") for directory in config_directories)]
    sys.path += [str(directory) for directory in directories if str(directory) not in sys.path]


def _exit_if_failed(statuses: Sequence[RunStatus], print_failures: bool = True) -> None:
    failures = [f"{status.command}: {status.error}" for status in statuses if status.error is not None]
    if failures and print_failures:
        err.print(f"\n{len(failures)} failed:", *failures, sep="\n  ", style="red")
    if failures:
        sys.exit(1)
