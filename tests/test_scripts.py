"""The benchmarks run and their checks hold. Their times are not tested."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parent.parent


def run(script, *arguments):
    done = subprocess.run([sys.executable, ROOT / "scripts" / script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_speed_benchmark():
    table = run("benchmark.py", "--quick", "--only", "fit", "misvm", "plus")
    assert "objective" in table and "training accuracy" in table and "SVR-SVM+" in table and "FAILED" not in table


@pytest.mark.slow
def test_large_bag_benchmarks():
    assert "| six kinds of witness | auto |" in run("benchmark.py", "--quick", "--only", "routes")


@pytest.mark.slow
def test_members_benchmark():
    assert "| without miGraph |" in run("benchmark_members.py", "--datasets", "musk1")


@pytest.mark.slow
@pytest.mark.torch
def test_attention_benchmark():
    assert "| speed relative to attention | 1.0 |" in run("benchmark_attention.py", "--datasets", "musk1")


@pytest.mark.slow
def test_scale_benchmark():
    assert "| linear fit | 20,000 |" in run("benchmark_scale.py", "--quick", "--only", "linear")


@pytest.mark.parametrize("path", sorted((ROOT / "conf" / "experiment").glob("*.yaml")), ids=lambda path: path.stem)
def test_experiments_name_what_exists_and_are_reproduced(path):
    config = yaml.safe_load(path.read_text())
    if "hydra" not in config:  # it sweeps as the experiment does that it extends
        config = yaml.safe_load(path.with_stem(config["defaults"][0]).read_text())
    params = config["hydra"]["sweeper"]["params"]
    for group in {"method", "dataset"} & params.keys():
        assert all((ROOT / "conf" / group / f"{name}.yaml").is_file() for name in params[group].split(","))
    assert f'"{path.stem}":' in (ROOT / "scripts" / "reproduce.py").read_text()
