"""Normalization of command-line arguments for Hydra's override grammar."""

import re
import shlex
import textwrap
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from mil.exceptions import InputError
from mil.utils.files import get_resource_path

GROUPS = ("task", "dataset", "method", "experiment")
KEYS = (
    *GROUPS,
    "seed",
    "selection",
    "scoring",
    "n_jobs",
    "scheduler",
    "memory_gb",
    "results_dir",
    "model",
    "output",
    "overwrite",
)
_SLIDE_KEYS = (
    "thumbnails",
    "slide_sizes",
    "thumbnail_downsample",
    "patch_size",
    "patch_anchor",
    "microns_per_pixel",
    "coordinate_unit",
)
TASK_KEYS = {"bags": "folds", "predictions": "import", "name": "import"}
TASK_KEYS |= dict.fromkeys(("threshold", "label", "heatmaps", "geojson", *_SLIDE_KEYS), "predict")
_DIR_OPTIONS = ("--config-dir", "-cd")
_PRIMARY_OPTIONS = ("--config-name", "-cn", "--config-path", "-cp")
_WITH_VALUE = (*_DIR_OPTIONS, *_PRIMARY_OPTIONS, "--cfg", "-c", "--package", "-p", "--info", "-i")
_OPEN_PREFIXES = ("dataset.", "method.", "cv.", "report.")  # any key passes; its consumer validates it
_TEXT_KEYS = re.compile(
    r"results_dir|model|output|scheduler|bags|predictions|name|label|thumbnails|slide_sizes|report\.names\..+|"
    r"dataset\.(path|labels|split_file|positive_label|keep_labels|group_pattern|(labels_)?sheet|\w+_column)"
)
_LIST_KEYS = re.compile(r"dataset\.(labels|split_file|keep_labels|\w+_column)")  # text keys that accept [a,b]
_NEVER_SWEPT = ("results_dir", "dataset.group_pattern")
_CHOICE = re.compile(r"(?:\[[^][]*\]|[^,])+")  # one value of a sweep; commas in brackets do not separate
_ITEM = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+?))\s*(?:,|$)""")
_PLAIN = re.compile(r"='(?!null'|\d+')([\w./-]+)'$")
_LOCAL_KEYS = re.compile(r"\+*(n_jobs|scheduler|memory_gb|results_dir|overwrite|hydra[./].*)=")


def get_config_directories(arguments: Sequence[str]) -> list[Path]:
    """Return the values of --config-dir."""
    tokens = [
        part for argument in arguments for part in (argument.split("=", 1) if argument.startswith("-") else [argument])
    ]
    return [Path(tokens[i + 1]).resolve() for i in range(len(tokens) - 1) if tokens[i] in _DIR_OPTIONS]


def normalize_arguments(arguments: Sequence[str], directories: Sequence[Path]) -> list[str]:
    """Quote paths and names, accept `method.tol=...` without `+`, and reject unknown keys.

    `directories` are the config roots, starting with the built-in one.
    """
    if {"--shell-completion", "-sc"} & set(arguments):
        return list(arguments)
    _check_names(directories)
    sweep = "-m" in arguments or "--multirun" in arguments
    has_primary_config = any(argument.startswith(_PRIMARY_OPTIONS) for argument in arguments)
    options, settings = [], []
    for previous, argument in pairwise(["", *arguments]):
        if argument.startswith("-") or previous in _WITH_VALUE:
            options.append(argument)
        else:
            settings.append(_normalize_setting(argument, directories, sweep, has_primary_config))
    for key, task in TASK_KEYS.items():
        if (
            any(argument.lstrip("+").startswith(f"{key}=") for argument in settings)
            and f"task={task}" not in settings
            and not has_primary_config
        ):
            raise InputError(f"{key}= belongs to task={task}.")
    # argparse requires contiguous positional arguments, so options such as -m go last.
    return settings + options


def _normalize_setting(argument: str, directories: Sequence[Path], sweep: bool, allow_any_key: bool) -> str:
    if argument.startswith(("~", "hydra")):
        return argument
    key, equals, value = argument.partition("=")
    if not equals:
        raise InputError(f"Cannot use {argument!r}: settings are key=value, such as dataset=musk1. See --help.")
    if not value:
        raise InputError(f"{key}= needs a value.")
    if _TEXT_KEYS.fullmatch(key.lstrip("+")):
        value = _quote_value(key, value, sweep)
    if key.lstrip("+").startswith(_OPEN_PREFIXES):
        key = "++" + key.lstrip("+")
    elif key in GROUPS:
        _check_choice(key, value, directories)
    elif not (
        key in KEYS or key in TASK_KEYS or key.startswith("+") or allow_any_key or _list_choices(key, directories)
    ):
        raise InputError(f"Unknown key {key!r}. Valid keys: {', '.join(KEYS)}, dataset.*, method.*, cv.*, report.*.")
    return f"{key}={value}"


def format_choices(directories: Sequence[Path]) -> str:
    """List the options of each config group that a user selects, for --help."""
    lines = (f"{group}: {', '.join(_list_choices(group, directories))}" for group in GROUPS)
    return "\n".join(textwrap.fill(line, 116, initial_indent="  ", subsequent_indent="      ") for line in lines)


def get_recorded_overrides(overrides: Iterable[str]) -> dict[str, str]:
    """Return by key the overrides that reproduce a job, without those for resources and output locations."""
    tokens = [argument.removeprefix("++") for argument in overrides if not _LOCAL_KEYS.match(argument)]
    keys = [argument.partition("=")[0].lstrip("+") for argument in tokens]
    # `normalize_arguments` quotes plain names again, so they are recorded without quotes.
    return {
        k: _PLAIN.sub(r"=\1", argument) if _TEXT_KEYS.fullmatch(k) else argument
        for k, argument in zip(keys, tokens, strict=True)
    }


def format_command(overrides: Iterable[str], directories: Iterable[str] = ()) -> str:
    """Return the shell command that repeats a job. Only a checkout has `run.py`."""
    program = ["python", "run.py"] if get_resource_path("conf").with_name("run.py").is_file() else ["milbench"]
    options = [f"--config-dir={directory}" for directory in directories]
    return shlex.join([*program, *options, *get_recorded_overrides(overrides).values()])


def _quote_value(key: str, value: str, sweep: bool) -> str:
    key = key.lstrip("+")
    is_switch = key == "dataset.group_column" and value.lower() == "false"
    if is_switch or value == "null" or value.startswith(("'", '"', "${")):
        return value
    is_swept = sweep and key not in _NEVER_SWEPT and not Path(value).exists()
    return ",".join(_quote_choice(key, choice) for choice in (_CHOICE.findall(value) if is_swept else [value]))


def _quote_choice(key: str, value: str) -> str:
    is_list = _LIST_KEYS.fullmatch(key) and value.startswith("[") and value.endswith("]") and not Path(value).exists()
    if not is_list:
        return _quote_text(key, value)
    items = ["".join(groups) for groups in _ITEM.findall(value[1:-1])]
    return f"[{','.join(_quote_text(key, item) for item in items)}]"


def _quote_text(key: str, text: str) -> str:
    if key.endswith(("_column", "sheet")) and text.isdigit():
        return text
    # The grammar requires doubled backslashes only before a quote, including the closing one.
    return "'" + re.sub(r"(\\*)('|$)", lambda m: 2 * m[1] + "\\" * len(m[2]) + m[2], text) + "'"


def _list_choices(group: str, directories: Sequence[Path]) -> list[str]:
    names = {str(p.relative_to(f / group).with_suffix("")) for f in directories for p in (f / group).rglob("*.yaml")}
    return sorted(names)


def _check_choice(group: str, value: str, directories: Sequence[Path]) -> None:
    if not re.fullmatch(r"[\w.,/ -]+", value):
        return  # a sweep expression, which Hydra validates
    valid = _list_choices(group, directories)
    for name in map(str.strip, value.split(",")):
        if name not in valid:
            is_file = group == "dataset" and Path(name).suffix
            hint = f" For a file, use dataset=file dataset.path={shlex.quote(name)}." if is_file else ""
            noun = "data set" if group == "dataset" else group
            raise InputError(f"Unknown {noun} {name!r}. Valid values: {', '.join(valid)}.{hint}")


def _check_names(directories: Sequence[Path]) -> None:
    """Reject a user config that has a built-in name, which Hydra would silently ignore."""
    for directory in directories[1:]:
        if not directory.is_dir():
            raise InputError(f"--config-dir {directory} is not a directory.")
        for group in GROUPS if directory != directories[0] else ():
            if clash := set(_list_choices(group, directories[:1])) & set(_list_choices(group, [directory])):
                raise InputError(f"{directory / group / min(clash)}.yaml has a built-in {group}'s name. Rename it.")
