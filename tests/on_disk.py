"""Bags in files, for the tests of whatever streams."""

from contextlib import contextmanager

import numpy as np

from mil.bags import BagFile, FileBag, files, storage

OPENED = []  # the name of each file that this process has opened


@contextmanager
def open_npy(path):
    OPENED.append(path.name)
    yield np.load(path, mmap_mode="r")


def stream_everything(monkeypatch):
    """Make small bags count as large, with pieces and blocks small enough to cut them."""
    monkeypatch.setattr(storage, "LARGE_VALUES", 0)
    monkeypatch.setattr(storage, "BLOCK_VALUES", 2**9)
    monkeypatch.setattr(files, "READ_VALUES", 2**8)


def file_bags(folder, bags, files_a_bag=1):
    """Save the bags as `<bag>_<part>.npy`, and describe them."""
    described = []
    for number, bag in enumerate(bags):
        files = []
        for k, part in enumerate(np.array_split(bag, min(files_a_bag, len(bag)))):
            path = folder / f"{number}_{k}.npy"
            np.save(path, part)
            files.append(BagFile(path, part.shape, part.dtype, open_npy))
        described.append(FileBag(files))
    return described


def open_folders_lazily(monkeypatch):
    """As `stream_everything`, and the readers leave even the first and the shortest arrays in their files."""
    stream_everything(monkeypatch)
    monkeypatch.setattr("mil.data.layouts.directory.LARGE_VALUES", 0)
    monkeypatch.setattr("mil.data.layouts.directory._SHORT_ARRAY", 0)


def write_study(folder, size=40, n_features=8, dtype=np.float32, seed=0, n_bags=16):
    """Write `slides/` and `labels.csv`, and return the bags. The ids are as long as TCGA's."""
    bags = np.random.default_rng(seed).normal(size=(n_bags, size, n_features)).astype(dtype)
    bags[1::2, : size // 4, : n_features // 2] += 4
    (folder / "slides").mkdir(parents=True)
    lines = ["slide_id,label"]
    for number, bag in enumerate(bags):
        np.save(slide_path(folder, number), bag)
        lines.append(f"{slide_path(folder, number).stem},{number % 2}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return list(bags)


def slide_path(folder, number):
    return folder / "slides" / f"{'slide' * 11}_{number:04}.npy"
