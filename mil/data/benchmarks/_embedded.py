"""The feature cache and the checksum of benchmarks that a pretrained model embeds on first use."""

import hashlib
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mil.data import catalogue
from mil.data.dataset import Dataset
from mil.data.download import get_cache_directory, lock_cache_entry, translate_cache_errors
from mil.exceptions import DataError
from mil.utils.files import write_atomically


@dataclass(repr=False)
class EmbeddedDataset(Dataset):
    """A data set identified by its recipe, because embeddings differ in their last digits between processors.

    `recipe` replaces the features in the checksum only while their hash is still `digest`.
    """

    recipe: str = ""
    digest: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.digest = self.digest or _hash_features(self.bags)

    def checksum(self) -> str:
        if _hash_features(self.bags) != self.digest:
            return super().checksum()
        without_features = replace(self, bags=[np.zeros((bag.shape[0], 1)) for bag in self.bags])
        return hashlib.sha256(f"{self.recipe} {Dataset.checksum(without_features)}".encode()).hexdigest()


def describe_recipe(family: str) -> str:
    """Describe what determines the features: source file checksums, and the model with its revision and settings."""
    entry = catalogue.get_entry(family)
    checksums = [catalogue.get_data_file(file).sha256 for file in entry.get("files", [])]
    checksums += [catalogue.get_file_set(name, ()).sha256 for name in entry.get("file_sets", [])]
    return repr((checksums, sorted(entry["embedding"].items())))


def load_or_embed(family: str, part: str, embed: Callable[..., np.ndarray], items: Any) -> np.ndarray:
    """Return the cached features of `items`, or embed them with the catalogue's settings."""
    key = hashlib.sha256(f"{describe_recipe(family)} {len(items)}".encode()).hexdigest()[:16]
    path = get_cache_directory() / family / f"{part}-{key}.npz"  # npz has a CRC, and npy has not
    if not path.exists():
        with translate_cache_errors(path.name), lock_cache_entry(path):
            if not path.exists():  # another process may have written it while this one waited
                features = embed(items, **catalogue.get_entry(family)["embedding"])
                with write_atomically(path) as temporary, temporary.open("wb") as stream:
                    np.savez(stream, features=features)
    try:
        with path.open("rb") as stream:
            return np.load(stream)["features"]
    except (zipfile.BadZipFile, EOFError, ValueError) as error:
        raise DataError(f"{path} is corrupt ({error}). Delete it, and it will be recomputed.") from error


def _hash_features(bags: Any) -> str:
    digest = hashlib.sha256()
    for bag in bags:
        digest.update(np.ascontiguousarray(bag).data)
    return digest.hexdigest()
