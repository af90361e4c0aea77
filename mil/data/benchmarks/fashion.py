"""Large bags of Fashion-MNIST's images (Xiao, Rasul & Vollgraf 2017), with rare witnesses of one class."""

import gzip
from typing import Any

import numpy as np

from mil.data import catalogue
from mil.data.benchmarks._common import fetch_file, resolve_member
from mil.data.benchmarks._embedded import EmbeddedDataset, describe_recipe, load_or_embed
from mil.data.dataset import Dataset
from mil.data.embedding import embed_images
from mil.exceptions import InputError

CLASSES = ("T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot")
N_TRAIN = 120
N_TEST = 160
BAG_SIZES = (300, 600)
MAX_IMAGES = 30_000  # the first half of the training images, which halves the embedding time


def load_fashion(witness: str = "bag", draw: int | str = 1, n_train: int | str = N_TRAIN) -> Dataset:
    """Draw training bags from the training images and test bags from the test images. Every second bag is positive.

    Each `draw` is another sample of bags. Within a draw, a smaller `n_train` keeps the first training bags, and all the
    test bags.
    """
    witness = resolve_member("fashion", witness)
    draw = _parse_integer("draw", draw, minimum=1)
    n_train = _parse_integer("n_train", n_train, minimum=2)
    metadata = catalogue.get_entry("fashion")["members"][witness]

    bags = []
    bag_ids = []
    class_names = []
    image_numbers = []
    for stream_index, (part, bag_count) in enumerate({"train": n_train, "test": N_TEST}.items()):
        features, classes = _load_embeddings(part)
        # Unlike Generator, RandomState gives the same stream in every NumPy version.
        rng = np.random.RandomState([metadata["number"], draw, stream_index])
        for index in range(bag_count):
            rows = draw_bag(classes, metadata, positive=index % 2 == 1, rng=rng)
            bags.append(features[rows])
            bag_ids.append(f"{part}-{index + 1}")
            class_names.append(np.array(CLASSES)[classes[rows]])
            image_numbers.append(rows + 1)

    instance_labels = [(class_name == witness).astype(np.int64) for class_name in class_names]
    name = f"fashion/{witness}/{draw}"
    return EmbeddedDataset(
        bags=bags,
        labels=np.array([labels.max() for labels in instance_labels]),
        bag_ids=np.array(bag_ids),
        instance_labels=instance_labels,
        name=name if n_train == N_TRAIN else f"{name}/{n_train}",
        source_rows=image_numbers,
        split=np.repeat(["train", "test"], [n_train, N_TEST]),
        instance_columns={"class": class_names},
        recipe=describe_recipe("fashion"),
    )


def draw_bag(classes: np.ndarray, witness: dict[str, Any], positive: bool, rng: np.random.RandomState) -> np.ndarray:
    """Return the shuffled image indices of one bag. The fractions of the other classes follow Dirichlet(1)."""
    size = rng.randint(BAG_SIZES[0], BAG_SIZES[1] + 1)
    rate = np.exp(rng.uniform(*np.log(witness["rates"])))
    witness_count = round(rate * size) if positive else 0
    fractions = rng.dirichlet(np.ones(len(CLASSES) - 1))
    counts = np.insert(rng.multinomial(size - witness_count, fractions), witness["number"], witness_count)
    rows = [rng.choice(np.flatnonzero(classes == code), count, replace=False) for code, count in enumerate(counts)]
    return rng.permutation(np.concatenate(rows))


def read_images(part: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the images and classes of the part `train` or `test`."""
    stem = {"train": "fashion/train", "test": "fashion/t10k"}[part]
    pixels = gzip.decompress(fetch_file(f"{stem}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress(fetch_file(f"{stem}-labels-idx1-ubyte.gz").read_bytes())
    # The offsets skip the file headers.
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)
    classes = np.frombuffer(labels, np.uint8, offset=8)
    return images[:MAX_IMAGES], classes[:MAX_IMAGES]


def _load_embeddings(part: str) -> tuple[np.ndarray, np.ndarray]:
    images, classes = read_images(part)
    return load_or_embed("fashion", part, embed_images, images), classes


def _parse_integer(option: str, value: object, minimum: int) -> int:
    if not str(value).isdecimal() or int(str(value)) < minimum:
        raise InputError(f"{option} must be an integer of at least {minimum}; got {value!r}.")
    return int(str(value))
