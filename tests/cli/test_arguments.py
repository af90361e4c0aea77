import random
import shlex

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from mil.cli.arguments import format_command, get_config_directories, normalize_arguments
from mil.exceptions import InputError
from mil.utils.files import get_resource_path

BUILT_IN = [get_resource_path("conf")]


def parse_arguments(*words):
    return OverridesParser.create().parse_override(normalize_arguments(words, BUILT_IN)[0])


def test_paths_are_passed_verbatim():
    rng = random.Random(0)
    for _ in range(200):
        path = rng.choice("a1./") + "".join(rng.choices("a1 ,='\"\\()[]{}:é#*", k=rng.randrange(8)))
        assert parse_arguments(f"dataset.path={path}").value() == path
        assert parse_arguments(f"results_dir={path}", "-m").value() == path


def test_labels_stay_strings_and_column_numbers_stay_integers():
    assert parse_arguments("dataset.positive_label=007").value() == "007"
    assert parse_arguments("dataset.bag_column=2").value() == 2


def test_sweep_splits_paths_at_commas_unless_file_exists(tmp_path):
    (path := tmp_path / "a,b.csv").touch()
    assert parse_arguments(f"dataset.path={path}", "-m").value() == str(path)
    assert [v.text for v in parse_arguments("dataset.path=a 1.csv,b.csv", "-m").sweep_iterator()] == [
        "a 1.csv",
        "b.csv",
    ]


def test_options_are_accepted_anywhere_and_parameters_without_plus():
    words = ["seed=1,2", "-m", "-cd", "a=b", "method.tol=0.1"]
    assert normalize_arguments(words, BUILT_IN) == ["seed=1,2", "++method.tol=0.1", "-m", "-cd", "a=b"]


def test_config_directories_accept_both_spellings(tmp_path):
    assert get_config_directories([f"--config-dir={tmp_path}", "seed=1", "-cd", str(tmp_path)]) == [tmp_path] * 2


def test_config_with_builtin_name_is_rejected(tmp_path):
    (tmp_path / "method").mkdir()
    (tmp_path / "method/svrsvm.yaml").touch()
    with pytest.raises(InputError, match="Rename it"):
        normalize_arguments([], [*BUILT_IN, tmp_path])


def test_installed_package_records_milbench_command(tmp_path, monkeypatch):
    monkeypatch.setattr("mil.cli.arguments.get_resource_path", lambda directory: tmp_path / "mil" / directory)
    assert format_command(["seed=1"]) == "milbench seed=1"


@pytest.mark.parametrize(
    ("word", "shown"),
    [
        ("dataset.path=my/slides.csv", "dataset.path=my/slides.csv"),
        ("dataset.bag_column='3'", "dataset.bag_column='3'"),
        ("dataset.labels='null'", "dataset.labels='null'"),
        ("dataset.path=a,b", "dataset.path='a,b'"),
        ("method.kernel='1e3'", "method.kernel='1e3'"),
    ],
)
def test_recorded_command_has_minimal_quotes(word, shown):
    typed = normalize_arguments([word], [])
    assert shlex.split(format_command(typed))[2:] == [shown] and normalize_arguments([shown], []) == typed


def test_recorded_command_omits_local_settings():
    overrides = ["++method.C=[1,2]", "n_jobs=2", "results_dir='x'", "hydra/launcher=basic"]
    words = shlex.split(format_command(overrides, ["my conf"]))
    assert words == ["python", "run.py", "--config-dir=my conf", "method.C=[1,2]"]
