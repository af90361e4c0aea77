"""Slides of three TCGA cohorts, as bags of HIPT's features of 4096 x 4096 regions (Chen et al. 2022)."""

import csv
import zipfile
from pathlib import Path

import numpy as np

from mil.data import catalogue
from mil.data.benchmarks._common import fetch_file, resolve_member
from mil.data.dataset import UNLISTED, Dataset
from mil.data.download import fetch
from mil.exceptions import InputError

SPLITS = ("patient", "site", "authors")
_PARTS = {"train": "train", "val": "validation", "test": "test"}  # by column name in the authors' files
_SPLIT_COUNT = 10
_MAX_LISTED_GENES = 25

Columns = dict[str, np.ndarray]


def load_tcga(cohort: str = "brca", target: str = "subtype", split: str = "patient") -> Dataset:
    """Load one bag per slide.

    `target` is `subtype`; `survival`, in months; or a gene whose mutation is to be predicted, such as `TP53`.
    `split` is `patient` or `site`, whose slides then stay on one side of every split; or `authors`, for their
    ten splits.
    """
    cohort = resolve_member("tcga", cohort)
    if split not in SPLITS:
        raise InputError(f"Unknown split {split!r} for tcga. Choose from: {', '.join(SPLITS)}.")
    table = read_table(cohort)
    is_selected = np.ones(len(table["slide"]), bool)
    positive_label = None
    if target == "subtype":
        subtypes = catalogue.get_entry("tcga")["members"][cohort]["subtypes"]
        labels = table["oncotree_code"]
        is_selected = np.isin(labels, subtypes)
        positive_label = subtypes[1] if len(subtypes) == 2 else None
    elif target == "survival":
        is_death = table["censorship"].astype(float) == 0
        labels = np.column_stack((table["survival_months"].astype(float), is_death))
    else:
        target = _resolve_gene(table, cohort, target)
        positive_label = "mutated"
        labels = np.where(table[f"{target}_mut"] == "1", positive_label, "wild type")

    files = [f"{slide}.pt" for slide in table["slide"]]
    directory = fetch(catalogue.get_file_set(f"tcga/{cohort}/features", files))
    slides = table["slide"][is_selected]
    use_author_splits = split == "authors"
    return Dataset(
        bags=[_read_features(directory / f"{slide}.pt") for slide in slides],
        labels=labels[is_selected],
        bag_ids=slides,
        name=f"tcga/{cohort}/{target}/{split}".removesuffix("/patient").removesuffix("/subtype"),
        positive_label=positive_label,
        groups=None if use_author_splits else table[split][is_selected],
        split=_load_author_splits(cohort, slides) if use_author_splits else None,
        notes=["The authors' splits put some patients in both train and test."] if use_author_splits else [],
        bag_columns={"site": table["site"][is_selected]},
        outcome="survival" if target == "survival" else None,
    )


def read_table(cohort: str) -> Columns:
    """Return the columns of a cohort as text. `slide`, `patient` and `site` identify each row."""
    with zipfile.ZipFile(fetch_file(catalogue.get_entry("tcga")["members"][cohort]["file"])) as archive:
        text = archive.read(archive.namelist()[0]).decode()
    columns = zip(*csv.reader(text.splitlines()), strict=True)
    table = {header: np.array(cells) for header, *cells in columns}
    table["slide"] = np.array([name.removesuffix(".svs") for name in table["slide_id"]])
    table["patient"] = table["case_id"]
    table["site"] = np.array(
        [patient.split("-")[1] for patient in table["patient"]]
    )  # the table's own site column has 5 for 05
    return table


def _resolve_gene(table: Columns, cohort: str, target: object) -> str:
    """Return the table's spelling of the gene `target`."""
    genes = [column.removesuffix("_mut") for column in table if column.endswith("_mut")]
    for gene in genes:
        if gene.lower() == str(target).lower():
            return gene
    genes.sort(key=lambda gene: (table[f"{gene}_mut"] == "1").sum(), reverse=True)
    choices = ", ".join(["subtype", "survival", *genes[:_MAX_LISTED_GENES]])
    if len(genes) > _MAX_LISTED_GENES:
        choices += f", or one of {len(genes) - _MAX_LISTED_GENES} genes that are mutated less often"
    raise InputError(f"Unknown target {target!r} for tcga/{cohort}. Choose from: {choices}.")


def _read_features(file: Path) -> np.ndarray:
    """Each file is a zip archive with the raw values of one tensor, so PyTorch is not needed."""
    with zipfile.ZipFile(file) as archive:
        (values,) = [name for name in archive.namelist() if "/data/" in name]
        return np.frombuffer(archive.read(values), "<f4").reshape(-1, catalogue.get_entry("tcga")["features"]).copy()


def _load_author_splits(cohort: str, slides: np.ndarray) -> np.ndarray:
    """Return the part of each slide, with one column per split."""
    files = [f"splits_{number}.csv" for number in range(_SPLIT_COUNT)]
    directory = fetch(catalogue.get_file_set(f"tcga/{cohort}/splits", files))
    columns = []
    for file in files:
        rows = csv.DictReader((directory / file).read_text(encoding="ascii").splitlines())
        parts = {row[column]: part for row in rows for column, part in _PARTS.items()}
        columns.append([parts.get(slide, UNLISTED) for slide in slides])
    return np.array(columns).T
