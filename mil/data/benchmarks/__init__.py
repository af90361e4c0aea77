"""The benchmark registry. A new benchmark needs a loader, an entry in `_LOADERS` and a catalogue entry."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from mil.data import catalogue
from mil.data.benchmarks import (
    biopsies,
    birds,
    classic,
    fashion,
    hallmarks,
    mitbih,
    outcomes,
    paper,
    reviews,
    tcga,
    ucf_crime,
    uci_bags,
)
from mil.data.dataset import Dataset
from mil.data.synthetic import make_raff_holt, make_synthetic
from mil.exceptions import InputError

_LOADERS: dict[str, Callable[..., Dataset]] = {
    **{name: partial(paper.load_musk, name) for name in ("musk1", "musk2")},
    **{name: partial(paper.load_andrews, name) for name in ("elephant", "fox", "tiger")},
    **{name: partial(uci_bags.load_uci_bags, name) for name in ("spam", "adult")},
    "newsgroups": paper.load_newsgroups,
    "sival": paper.load_sival,
    "sival_multiclass": paper.load_sival_multiclass,
    "synthetic": make_synthetic,
    "birds": birds.load_birds,
    "corel": classic.load_corel,
    "corel_multiclass": classic.load_corel_multiclass,
    "ucsb": classic.load_ucsb,
    "web": classic.load_web,
    "biocreative": classic.load_biocreative,
    "mutagenesis": classic.load_mutagenesis,
    "protein": classic.load_protein,
    "raff_holt": make_raff_holt,
    "tcga": tcga.load_tcga,
    "fashion": fashion.load_fashion,
    "biopsies": biopsies.load_biopsies,
    "reviews": reviews.load_reviews,
    "mitbih": mitbih.load_mitbih,
    "ucf_crime": ucf_crime.load_ucf_crime,
    "hallmarks": hallmarks.load_hallmarks,
    **{name: partial(outcomes.load_miml, name) for name in ("scene", "reuters")},
    "birds_multilabel": birds.load_birds_multilabel,
    "lj": outcomes.load_lj,
}


def load(name: str, **options: Any) -> Dataset:
    """Load a benchmark, downloading its files on first use.

    Bags are dense, except for Web. Labels are 0 or 1, class names, or the values of the data set's `outcome`. `y` has
    them as numbers.

    Parameters
    ----------
    name : str
        One of `names()`, or the full name of a loaded data set, such as `newsgroups/sci.space` or `adult/210/600`.
    **options
        `group` for newsgroups; `target` for sival and corel; `species` and `form` for birds; `user` for web; `part`
        for biocreative; `variant` for mutagenesis, lj; `variant` and `n_bags` for spam and adult; those of
        `make_synthetic` for synthetic, and of `make_raff_holt` for raff_holt; `cohort`, `target` and `split` for tcga;
        `witness`, `draw` and `n_train` for fashion; `target` for biopsies and reviews; `beat` for mitbih; `hallmark`
        for hallmarks.

    Returns
    -------
    Dataset
        The bags, not rescaled. Pass its `groups`, if it has any, to your splitter: they identify duplicate bags,
        or the bags of a patient.

    Raises
    ------
    InputError
        If the name or an option is unknown, or a file cannot be fetched.

    Examples
    --------
    >>> load("musk1")
    Dataset('musk1', 92 bags, 476 instances)
    """
    family, separator, option_values = str(name).partition("/")
    entry = catalogue.get_entry(family)
    loader = _LOADERS[family]
    valid_options = list(inspect.signature(loader).parameters)
    unknown_options = [option for option in options if option not in valid_options]
    if unknown_options:
        advice = f"Choose from: {', '.join(valid_options)}." if valid_options else "It takes no options."
        raise InputError(f"Unknown option {unknown_options[0]!r} for {family}. {advice}")
    if separator:
        if "option" not in entry:
            raise InputError(f"Unknown data set {name!r}: {family} has no variants. Use {family!r}.")
        positional_options = [entry["option"], *entry.get("further_options", [])]
        for option, value in zip(
            positional_options, option_values.split("/", len(positional_options) - 1), strict=False
        ):
            if option in options:
                raise InputError(f"{name!r} already sets {option}. Give it in the name or as an option.")
            options[option] = value
    return replace(loader(**options), benchmark=True)
