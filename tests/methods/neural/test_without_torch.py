import sys

import pytest

import mil
from mil.evaluation import Method, Protocol, Run, evaluate
from mil.methods import neural


@pytest.mark.parametrize("name", ["AttentionMIL", "MINet", "NeuralMIL"])
def test_missing_torch_error_gives_install_command(name, tmp_path, monkeypatch):
    data = mil.data.load("synthetic")
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "mil.methods.neural._training", raising=False)
    monkeypatch.delattr(neural, "_training", raising=False)
    with pytest.raises(mil.InputError, match=r'pip install ".\[torch\]"'):
        evaluate(Run(data, Method("net", f"mil.{name}"), Protocol(repeats=1, folds=2)), tmp_path, n_jobs=1)
