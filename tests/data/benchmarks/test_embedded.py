"""TCGA, Fashion, Biopsies and Reviews. Only the tests marked torch use a pretrained model, on a few items."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from mil.data import catalogue, load
from mil.data.benchmarks import fashion, reviews
from mil.data.embedding import embed_images, embed_texts
from mil.exceptions import DataError, InputError

NEEDS_MODELS = pytest.mark.skipif(not find_spec("transformers"), reason="needs the extra embed")


def assert_matches_catalogue(data):
    assert data.checksum()[:16] == catalogue.load_catalogue()["checksums"][data.name]


@pytest.fixture
def embed_calls(mirror, tmp_path, monkeypatch):
    """Replace the models by a stub that embeds an item as its index. Return the item count of each call."""
    calls = []

    def embed(items, **settings):
        calls.append(len(items))
        return np.arange(len(items), dtype=np.float32)[:, None]

    monkeypatch.setenv("MIL_DATA", str(tmp_path))
    monkeypatch.setattr(fashion, "embed_images", embed)
    monkeypatch.setattr(reviews, "embed_texts", embed)
    return calls


@pytest.mark.parametrize(
    ("name", "classes", "instances"),
    [
        ("tcga/brca", {"IDC": 726, "ILC": 149}, 25986),
        ("tcga/lung", {"LUAD": 492, "LUSC": 466}, 42095),
        ("tcga/kidney", {"CCRCC": 498, "CHRCC": 118, "PRCC": 289}, 37728),
        ("biopsies/reduced", {"normal": 400, "reduced": 234}, 24227),
        ("biopsies/grade", {"30-60": 177, "<30": 57, ">60": 400}, 24227),
    ],
)
def test_counts_match_catalogue(name, classes, instances, mirror):
    if name.startswith("biopsies"):
        pytest.importorskip("h5py")
    data = load(name)
    assert data.name == name
    assert list(zip(data.classes, np.bincount(data.y), strict=True)) == list(classes.items())
    assert sum(map(len, data.bags)) == instances
    assert_matches_catalogue(data)


def test_tcga_mutations_and_groups_match_table(mirror):
    table = pd.read_csv(mirror / "tcga/tcga_brca_subset.csv.zip")
    data = load("tcga", target="tp53")
    assert data.name == "tcga/brca/TP53"
    assert data.y.tolist() == table["TP53_mut"].tolist()
    assert data.groups.tolist() == table["case_id"].tolist()
    by_site = load("tcga/lung/subtype/site")
    assert by_site.groups.tolist() == [slide[5:7] for slide in by_site.bag_ids]


def test_tcga_author_splits_match_files(mirror):
    data = load("tcga", split="authors")
    assert data.groups is None and data.split.shape == (875, 10)
    table = pd.read_csv(mirror / "tcga/splits/tcga_brca/splits_3.csv")
    for column, part in (("train", "train"), ("val", "validation"), ("test", "test")):
        assert set(data.bag_ids[data.split[:, 3] == part]) == set(table[column]) & set(data.bag_ids)
    assert_matches_catalogue(data)


@pytest.mark.torch
def test_tcga_features_equal_torch_load(mirror):
    torch = pytest.importorskip("torch")
    data = load("tcga/kidney")
    for slide, bag in zip(data.bag_ids, data.bags, strict=True):
        assert np.array_equal(bag, torch.load(mirror / f"tcga/features/{slide}.pt", weights_only=True))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tcga/liver", "brca, lung, kidney"),
        ("tcga/brca/BRCA9", "subtype, survival, PIK3CA, TP53"),
        ("tcga/kidney/TP53", r"Choose from: subtype, survival\."),
        ("tcga/brca/subtype/slide", "patient, site, authors"),
        ("fashion/hat", "bag, sneaker, shirt"),
        ("fashion/bag/0", "draw must be"),
        ("fashion/bag/1/many", "n_train must be"),
    ],
)
def test_invalid_option_error_lists_choices(name, message, mirror):
    with pytest.raises(InputError, match=message):
        load(name)


def test_fashion_bags_follow_sampling_rules(embed_calls):
    data = load("fashion", witness="shirt")
    assert data.name == "fashion/shirt/1"
    assert data.split.tolist() == ["train"] * 120 + ["test"] * 160
    assert data.y.tolist() == [0, 1] * 140
    classes = {part: fashion.read_images(part)[1] for part in ("train", "test")}
    for bag, part, instance_labels, label in zip(data.bags, data.split, data.instance_labels, data.y, strict=True):
        images = bag[:, 0].astype(int)
        assert 300 <= len(set(images)) == len(images) <= 600
        assert np.array_equal(instance_labels, classes[part][images] == 6)
        assert 0.008 < instance_labels.mean() < 0.052 if label else not instance_labels.any()
    assert_matches_catalogue(data)

    subset = load("fashion/shirt/1/40")
    assert subset.name == "fashion/shirt/1/40"
    assert np.array_equal(np.vstack(subset.bags), np.vstack([*data.bags[:40], *data.bags[120:]]))
    assert embed_calls == [30_000, 10_000]


def test_reviews_have_published_counts(embed_calls):
    all_reviews = load("reviews/sentiment")
    assert np.bincount(all_reviews.y).tolist() == [99, 98, 97]
    assert np.vstack(all_reviews.bags).ravel().tolist() == list(range(3836))
    data = load("reviews")
    assert data.classes == ["positive", "negative"]
    fractions = [np.concatenate([data.instance_labels[k] for k in np.flatnonzero(data.y == y)]).mean() for y in (0, 1)]
    assert fractions == pytest.approx([0.08, 0.62], abs=0.005)
    assert data.instance_columns["sentence"][0][4] == "There are better books."
    assert embed_calls == [3836]


def test_checksum_uses_recipe_until_features_change(embed_calls, monkeypatch):
    data = load("reviews")
    assert_matches_catalogue(data)  # whose checksum was computed with the real model's features
    assert replace(data, bags=[2 * bag for bag in data.bags]).checksum() != data.checksum()
    assert replace(data, labels=data.labels[::-1]).checksum() != data.checksum()
    monkeypatch.setitem(catalogue.get_entry("reviews")["embedding"], "revision", "another")
    assert load("reviews").checksum() != data.checksum()
    assert embed_calls == [3836, 3836]


def test_corrupt_feature_cache_is_reported(embed_calls, tmp_path):
    load("reviews")
    (path,) = tmp_path.glob("reviews/*.npz")
    content = bytearray(path.read_bytes())
    content[5000] ^= 1
    path.write_bytes(content)
    with pytest.raises(DataError, match=f"{path.name} is corrupt"):
        load("reviews")


@pytest.mark.torch
@NEEDS_MODELS
def test_images_of_same_class_have_similar_embeddings(mirror, tmp_path):
    from PIL import Image

    images, classes = fashion.read_images("test")
    indices = np.concatenate([np.flatnonzero(classes == code)[:4] for code in (1, 7)])  # trousers and sneakers
    Image.fromarray(images[indices[0]]).save(tmp_path / "first.png")
    features = embed_images([*images[indices], tmp_path / "first.png"], **catalogue.get_entry("fashion")["embedding"])
    assert features.shape == (9, 384)
    np.testing.assert_allclose(features[8], features[0], atol=1e-3)
    nearest = np.argsort(np.corrcoef(features[:8]), axis=1)[:, -2]
    assert classes[indices[nearest]].tolist() == classes[indices].tolist()


@pytest.mark.torch
@NEEDS_MODELS
def test_text_embeddings_reflect_meaning_and_ignore_padding():
    texts = ["A dull book.", "This novel bored me.", "The battery lasts for two whole days, even in the cold."]
    features = embed_texts([*texts, texts[0]], batch_size=3, **catalogue.get_entry("reviews")["embedding"])
    np.testing.assert_allclose(features[3], features[0], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)
    assert features[0] @ features[1] > features[0] @ features[2] + 0.3
