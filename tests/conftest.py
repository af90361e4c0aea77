import os
import re
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_data_cache(tmp_path_factory):
    """Keep the tests out of the user's download cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MIL_DATA", str(tmp_path_factory.mktemp("data-cache")))
        yield


@pytest.fixture(scope="session")
def mirror():
    """The directory of benchmark files. Tests that use this fixture are skipped without it."""
    directory = os.environ.get("MIL_DATA_MIRROR", "")
    if not directory or not Path(directory).is_dir():
        pytest.skip("needs the benchmark files: set MIL_DATA_MIRROR to a directory that contains them")
    return Path(directory).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch"):
        pytest.importorskip("torch")
    if re.search(r"\[.*\b(EMDKernelSVM|emd)\b", item.name):  # tests that are parametrized over all methods
        pytest.importorskip("ot")
