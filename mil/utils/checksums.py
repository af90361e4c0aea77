"""SHA-256 checksums of stored results. Their definitions are part of the result format."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def hash_json(value: Any) -> str:
    """Hash JSON values. The order of dict keys is significant."""
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()


def hash_folds(test_bag_ids: Iterable[Iterable[Any]]) -> str:
    """Hash one repeat's partition, given as the test bag ids of each fold."""
    return hash_json([sorted(map(str, ids)) for ids in test_bag_ids])[:16]


def hash_text(text: str) -> str:
    """Hash text without carriage returns, which Git adds on Windows."""
    return hashlib.sha256(text.replace("\r", "").encode()).hexdigest()


def hash_text_file(path: Path) -> str:
    """Compute `hash_text` of a file without loading it whole."""
    checksum = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum.update(block.replace(b"\r", b""))
    return checksum.hexdigest()
