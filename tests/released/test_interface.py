"""The documented names, parameters and config keys of the last release still exist. See write_fixtures.py."""

import inspect
import json
import pkgutil
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from mil.api.configs import compose_config

RELEASE = Path(__file__).with_name("format3")
SIGNATURES = json.loads((RELEASE / "names.json").read_text())
KEYS = json.loads((RELEASE / "keys.json").read_text())


@pytest.mark.parametrize("name", SIGNATURES)
def test_documented_name_keeps_its_parameters(name):
    value = pkgutil.resolve_name(name)
    for attribute, expected in SIGNATURES[name].items():
        member = getattr(value, attribute) if attribute else value
        if expected:
            parameters = inspect.signature(member).parameters
            positional = [key for key, parameter in parameters.items() if parameter.kind != parameter.KEYWORD_ONLY]
            assert set(expected) <= set(parameters), attribute
            assert positional[: len(expected)] == expected[: len(positional)], attribute


@pytest.mark.slow
def test_configs_keep_their_keys():
    for choice, keys in KEYS.items():
        group = choice.partition("=")[0]
        config = OmegaConf.to_container(compose_config([choice], include_hydra=True))
        assert set(keys) - {"defaults"} <= {*config, *config.get(group, ())}, choice
