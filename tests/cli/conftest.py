import re
import shlex
import sys

import pytest

from mil.cli import main

QUICK = "cv.repeats=1 cv.folds=2"
WITHOUT_CROSS_VALIDATION = re.compile(r"task=(fit|predict|describe|report)|split_|raff_holt")


@pytest.fixture
def milbench(tmp_path, monkeypatch, capsys):
    """Run a command in an empty directory, and return its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        settings = "" if WITHOUT_CROSS_VALIDATION.search(line) else QUICK
        monkeypatch.setattr(sys, "argv", ["milbench", *shlex.split(f"n_jobs=1 {settings} {line}")])
        code = 0
        try:
            main()
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run
