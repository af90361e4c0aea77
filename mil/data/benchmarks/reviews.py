"""Product reviews (Täckström & McDonald 2011): an instance is a sentence with its own label."""

from dataclasses import dataclass

import numpy as np

from mil.data import catalogue
from mil.data.benchmarks._common import fetch_file, resolve_member
from mil.data.benchmarks._embedded import EmbeddedDataset, describe_recipe, load_or_embed
from mil.data.dataset import Dataset
from mil.data.embedding import embed_texts

_SENTIMENTS = {"neg": "negative", "neu": "neutral", "pos": "positive"}


@dataclass(frozen=True)
class Review:
    id: str
    sentiment: str
    domain: str
    stars: int
    sentences: np.ndarray
    sentence_labels: np.ndarray


def load_reviews(target: str = "negative") -> Dataset:
    """Load one bag per review.

    `target` is `negative`, for negative reviews against positive ones, with negative sentences as the witnesses;
    `sentiment`, which keeps the neutral reviews as a third class; or `stars`, the rating from 1 to 5, as a number.
    """
    target = resolve_member("reviews", target)
    all_reviews = read_reviews()
    sentences = [str(sentence) for review in all_reviews for sentence in review.sentences]
    features = load_or_embed("reviews", "sentences", embed_texts, sentences)
    ends = np.cumsum([len(review.sentences) for review in all_reviews])
    bags = dict(zip((review.id for review in all_reviews), np.split(features, ends[:-1]), strict=True))

    is_binary = target == "negative"
    selected = [review for review in all_reviews if not (is_binary and review.sentiment == "neutral")]
    instance_labels = [(review.sentence_labels == "neg").astype(np.int64) for review in selected]
    return EmbeddedDataset(
        bags=[bags[review.id] for review in selected],
        labels=np.array([review.stars if target == "stars" else review.sentiment for review in selected]),
        bag_ids=np.array([review.id for review in selected]),
        instance_labels=instance_labels if is_binary else None,
        name=f"reviews/{target}",
        positive_label="negative" if is_binary else None,
        bag_columns={"domain": np.array([review.domain for review in selected])},
        instance_columns={"sentence": [review.sentences for review in selected]},
        outcome="continuous" if target == "stars" else None,
        recipe=describe_recipe("reviews"),
    )


def read_reviews() -> list[Review]:
    """Each block has an id such as `books_neg_2`, the domain and stars, then one label and sentence per line."""
    (file,) = catalogue.get_entry("reviews")["files"]
    reviews = []
    for block in fetch_file(file).read_text(encoding="utf-8").strip().split("\n\n"):
        name, rating, *lines = block.split("\n")
        domain, sentiment, _ = name.split("_")
        labels, sentences = np.array([line.split("\t", 1) for line in lines]).T
        reviews.append(Review(name, _SENTIMENTS[sentiment], domain, int(rating.split()[-1]), sentences, labels))
    return reviews
