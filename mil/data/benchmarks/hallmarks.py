"""Hallmarks of Cancer (Baker et al. 2016): a bag is an abstract, and an instance a sentence with its own labels."""

import numpy as np

from mil.data import catalogue
from mil.data.benchmarks._common import resolve_member
from mil.data.benchmarks._embedded import EmbeddedDataset, describe_recipe, load_or_embed
from mil.data.dataset import Dataset
from mil.data.download import fetch
from mil.data.embedding import embed_texts
from mil.utils.files import get_resource_path


def load_hallmarks(hallmark: str = "cell death") -> Dataset:
    """Load one bag per abstract. A sentence is a witness if it is labelled with `hallmark`, or with a subclass."""
    hallmark = resolve_member("hallmarks", hallmark)
    title = catalogue.get_entry("hallmarks")["members"][hallmark]["title"]
    pubmed_ids = (get_resource_path("datasets") / "hallmarks_pubmed_ids.txt").read_text(encoding="ascii").split()
    files = [f"{part}/{pubmed_id}.txt" for part in ("labels", "text") for pubmed_id in pubmed_ids]
    directory = fetch(catalogue.get_file_set("hallmarks", files))

    abstracts, instance_labels = [], []
    for pubmed_id in pubmed_ids:
        abstracts.append((directory / f"text/{pubmed_id}.txt").read_text(encoding="utf-8").splitlines())
        # Each sentence's labels start with "<". A label is a hallmark's title, followed by its subclasses.
        annotations = (directory / f"labels/{pubmed_id}.txt").read_text(encoding="utf-8").split("<")[1:]
        instance_labels.append(np.array([title in annotation for annotation in annotations], dtype=np.int64))

    sentences = [sentence for abstract in abstracts for sentence in abstract]
    features = load_or_embed("hallmarks", "sentences", embed_texts, sentences)
    return EmbeddedDataset(
        bags=np.split(features, np.cumsum([len(abstract) for abstract in abstracts])[:-1]),
        labels=np.array([labels.max() for labels in instance_labels]),
        bag_ids=np.array(pubmed_ids),
        instance_labels=instance_labels,
        name=f"hallmarks/{hallmark}",
        instance_columns={"sentence": [np.array(abstract) for abstract in abstracts]},
        recipe=describe_recipe("hallmarks"),
    )
