"""A small study on disk: six patients with two slides each."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mil.data import read

SLIDES = [f"P{patient}-{slide}" for patient in range(6) for slide in "AB"]
TABLE = pd.DataFrame({"slide_id": SLIDES, "case_id": [slide[:2] for slide in SLIDES], "label": [0, 0, 1, 1] * 3})
PATIENTS = TABLE[["case_id", "label"]].drop_duplicates()
Y = TABLE.label.tolist()
BAGS = dict(zip(SLIDES, np.random.default_rng(0).random((12, 4, 3), dtype=np.float32), strict=True))
COORDS = {slide: np.arange(8).reshape(4, 2) + index for index, slide in enumerate(SLIDES)}


def save_arrays(path, **arrays):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, *arrays.values())
    elif path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with pytest.importorskip("h5py").File(path, "w") as file:
            file.update(arrays)


def save_slides(pattern="slides/{slide}.npy"):
    for slide, label in zip(SLIDES, Y, strict=True):
        kind = ["0-normal", "1-tumor"][label]
        save_arrays(pattern.format(slide=slide, patient=slide[:2], letter=slide[-1], kind=kind), features=BAGS[slide])


def write_text(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")
    return path


def read_with_warnings(path="slides", **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = read(path, **options)
    return data, [str(warning.message) for warning in caught]
