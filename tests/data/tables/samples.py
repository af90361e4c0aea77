"""Small tables for the tests of tabular reading."""

import numpy as np
import pandas as pd

from mil.data import read

CLEAN_CSV = "bag,label,u,v\né,1,1.5,2000\nb,0,-2.25,7\né,1,3,4\nb,0,5,6000\n"
CLEAN_BAGS = [[[1.5, 2000], [3, 4]], [[-2.25, 7], [5, 6000]]]
BAG_COUNT, BAG_SIZE = 24, 3
BAG = np.repeat(np.arange(BAG_COUNT), BAG_SIZE)
_RNG = np.random.default_rng(0)
Y = _RNG.permutation(BAG_COUNT) % 2
X = _RNG.normal(size=(len(BAG), 2)).round(3)


def make_frame(**columns):
    return pd.DataFrame({"bag": BAG, "label": Y[BAG], "u": X[:, 0], "v": X[:, 1]} | columns)


def read_text(directory, text, file_encoding="utf-8", **options):
    (directory / "bags.csv").write_bytes(text.encode(file_encoding))
    return read(directory / "bags.csv", **options)
