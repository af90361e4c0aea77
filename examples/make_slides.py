"""Made-up slides, two a patient, with thumbnails. A tumour is a round patch of tissue, whose features tell its type."""

from pathlib import Path

import numpy as np
from PIL import Image

PATCH = 256  # pixels of the slide
DOWNSAMPLE = 16  # of those, in one pixel of a thumbnail
KINDS = ("normal", "ductal", "lobular")

rng = np.random.default_rng(0)
step = PATCH // DOWNSAMPLE
y, x = np.indices((12 * step, 18 * step)) / step
Path("slides").mkdir(exist_ok=True)
Path("thumbnails").mkdir(exist_ok=True)
with open("labels.csv", "w") as file:
    print("slide,patient,diagnosis,split", file=file)
    for number in range(72):
        patient = number // 2
        kind = patient % 3
        tissue = np.hypot((x - 9) / 1.5, y - 6) < rng.uniform(4, 5) + 0.5 * np.sin(x + number)
        distance = np.hypot(x - rng.uniform(5, 13), y - rng.uniform(4, 8))
        tumour = tissue & (distance < rng.uniform(1.2, 3)) & (kind > 0)
        picture = np.full((*tissue.shape, 3), 245, np.uint8)
        picture[tissue] = (230, 170, 200)
        picture[tumour] = (140, 80, 165)
        Image.fromarray(picture).save(f"thumbnails/s{number:02}.png")

        centres = np.s_[step // 2 :: step, step // 2 :: step]
        rows, columns = np.nonzero(tissue[centres])
        features = rng.normal(size=(len(rows), 6)).astype("float32")
        features[tumour[centres][rows, columns], 2 * kind : 2 * kind + 2] += rng.uniform(2, 3)
        np.savez(f"slides/s{number:02}.npz", features=features, coords=PATCH * np.column_stack([columns, rows]))
        split = "train" if patient < 24 else "test"
        print(f"s{number:02}", f"p{patient}", KINDS[kind], split, sep=",", file=file)
