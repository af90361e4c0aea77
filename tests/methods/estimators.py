"""Every class that a file in conf/method names, and the forests of `auto`. The contract tests run on all of them."""

from functools import partialmethod
from importlib.util import find_spec
from pydoc import locate

import pytest
import yaml

import mil
from mil.utils.files import get_resource_path

NEEDS_TORCH = [pytest.mark.torch, pytest.mark.skipif(not find_spec("torch"), reason="needs the extra torch")]
CONFIGS = {
    path.stem: yaml.safe_load(path.read_text())
    for path in sorted((get_resource_path("conf") / "method").glob("*.yaml"))
}
TARGETS = {name: locate(config["_target_"]) for name, config in CONFIGS.items() if "_target_" in config}
del TARGETS["bag_size"]  # it ignores the features, which carry the signal in the contract tests


def get_marks(module):
    return NEEDS_TORCH if module.startswith("mil.methods.neural") else []


NAMES = [pytest.param(name, marks=get_marks(TARGETS[name].__module__) if name in TARGETS else []) for name in CONFIGS]
CLASSES = [
    pytest.param(cls, marks=get_marks(cls.__module__))
    for cls in sorted({*TARGETS.values(), mil.BagForest, mil.InstanceForest}, key=lambda cls: cls.__name__)
    if cls is not mil.NeuralMIL
]


def make_small_network(name, **sizes):
    """Return a NeuralMIL subclass that defaults to a small version of a built-in network."""
    settings = {"module_options": sizes, "learning_rate": 0.02, "batch_size": 8, "patience": 6, "max_epochs": 60}
    init = partialmethod(mil.NeuralMIL.__init__, module=name, **settings)
    globals()[name] = type(name, (mil.NeuralMIL,), {"__init__": init, "__module__": __name__})  # for pickle
    return globals()[name]


NETWORKS = [
    make_small_network("abmil", width=16, attention_width=4),
    make_small_network("clam", width=16, attention_width=4),
    make_small_network("dsmil", width=8),
    make_small_network("transmil", width=16, n_heads=2),
    make_small_network("dtfd", width=16, attention_width=4),
]
CLASSES += [pytest.param(cls, marks=NEEDS_TORCH) for cls in NETWORKS]
