import sys

import pytest

from mil.exceptions import InputError
from mil.utils.extras import import_extra


@pytest.mark.parametrize("minor_version", [14, 15])
def test_missing_extra_names_remedy(minor_version, monkeypatch):
    monkeypatch.setitem(sys.modules, "ot", None)
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"\.\[emd\]") as raised:
        patch.setattr(sys, "version_info", (3, minor_version))
        import_extra("ot", "emd", "The EMD kernel")
    assert ("POT has no build for Python 3.15" in str(raised.value)) == (minor_version == 15)
