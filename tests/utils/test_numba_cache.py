import os
import shutil
import subprocess
import sys
from pathlib import Path

import mil

PROBE = """
from numba import njit

@njit(cache=True)
def answer():
    return 42
"""


def test_solvers_compile_in_a_read_only_install_without_a_home(tmp_path):
    copy = shutil.copytree(Path(mil.__file__).parent, tmp_path / "mil", ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "solvers/probe.py").write_text(PROBE)
    # Permissions do not stop root, so a regular file blocks the cache directory.
    for blocked in (copy / "solvers/__pycache__", tmp_path / "home"):
        blocked.touch()
    (scratch := tmp_path / "scratch").mkdir()
    kept = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    done = subprocess.run(
        [sys.executable, "-c", "from mil.solvers.probe import answer; print(answer(), answer.stats.cache_path)"],
        env=kept | {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path), "TMPDIR": str(scratch)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith(f"42 {scratch}"), done.stderr
    assert not list(scratch.iterdir())
