"""The data sets of Li & Sminchisescu (2010): Musk, Andrews' images, Newsgroups and SIVAL."""

import numpy as np

from mil.bags import to_dense
from mil.data import catalogue
from mil.data.benchmarks._common import (
    build_from_rows,
    fetch_file,
    group_rows_by_bag,
    load_labelled_cells,
    load_mat_variable,
    make_one_vs_rest,
    resolve_member,
)
from mil.data.dataset import Dataset


def load_musk(name: str) -> Dataset:
    table = np.loadtxt(fetch_file(catalogue.get_entry(name)["file"]), delimiter=",", dtype=np.int64)
    return build_from_rows(name, table[:, 2:], table[:, 1], table[:, 0])


def load_andrews(name: str) -> Dataset:
    file = catalogue.get_entry(name)["file"]
    features, ids, labels = (to_dense(load_mat_variable(file, key)) for key in ("features", "bag_ids", "labels"))
    return build_from_rows(name, features, ids.ravel(), labels.ravel() == 1)


def load_newsgroups(group: str = "alt.atheism") -> Dataset:
    """The last column of each matrix contains the instance labels."""
    group = resolve_member("newsgroups", group)
    matrices, labels = load_labelled_cells(catalogue.get_entry("newsgroups")["members"][group]["file"])
    return Dataset(
        bags=[np.ascontiguousarray(matrix[:, :-1], dtype=np.float64) for matrix in matrices],
        labels=labels,
        bag_ids=np.arange(1, len(labels) + 1),
        instance_labels=[matrix[:, -1].astype(np.int64) for matrix in matrices],
        name=f"newsgroups/{group}",
        source_rows=[np.arange(1, len(matrix) + 1) for matrix in matrices],
    )


def load_sival(target: str | int = "AjaxOrange") -> Dataset:
    target = resolve_member("sival", target, allow_number=True)
    return make_one_vs_rest(load_sival_multiclass(), "sival", target)


def load_sival_multiclass() -> Dataset:
    entry = catalogue.get_entry("sival")
    bags = []
    classes = []
    ids = []
    source_rows = []
    for number, file in enumerate(entry["files"], 1):
        table = load_mat_variable(file, "data")
        for rows in group_rows_by_bag(table[:, 0]):
            bags.append(np.ascontiguousarray(table[rows, 1:-1], dtype=np.float64))
            classes.append(entry["members"][int(table[rows[0], -1]) - 1])
            ids.append(f"{number}-{int(table[rows[0], 0])}")  # each file numbers its bags from 1
            source_rows.append(rows + 1)
    return Dataset(
        bags=bags,
        labels=np.array(classes),
        bag_ids=np.array(ids),
        name="sival_multiclass",
        positive_label=None,
        source_rows=source_rows,
        notes=["SIVAL results are approximate: in this copy about ten of the 1,500 bags are split wrongly."],
    )
