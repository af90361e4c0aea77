"""Display names, order and grouping of data sets, from the catalogue.

A data set is named `<entry>` or `<entry>/<member>`. A suite is the set of entries that share a table. A family is a
set of related data sets, such as Musk1 and Musk2, that count once in a leaderboard.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from mil.data import catalogue

USER_SUITE = "other"


def get_entry_name(dataset: str) -> str:
    return dataset.partition("/")[0]


def get_suite(dataset: str) -> str:
    """Return the key of a data set's suite, such as `table1`, or `USER_SUITE` if it has none."""
    entry, _, member = dataset.partition("/")
    suites = (key for key, suite in catalogue.get_suites().items() if entry in suite.datasets)
    return next((key for key in suites if bool(member) == ("option" in catalogue.get_entry(entry))), USER_SUITE)


def resolve_dataset_name(record: Mapping[str, Any]) -> str:
    """Return the data set name under which a summary or failure record is shown.

    A user's fox.csv, or Fox with modified bags, gets a prefix that keeps it out of the benchmark's table.
    """
    name = str(record["dataset"])
    if get_suite(name) == USER_SUITE:
        return name
    if record.get("config", {}).get("dataset", {}).get("path"):
        return f"file {name}"
    is_changed = "data_checksum" in record and catalogue.is_changed(name, str(record["data_checksum"]))
    return f"changed {name}" if is_changed else name


def get_member_name(dataset: str) -> str:
    """Return a data set's name within its suite: `sci.space` for `newsgroups/sci.space`."""
    entry, _, member = dataset.partition("/")
    return member if member and catalogue.get_suites()[get_suite(dataset)].datasets == [entry] else dataset


def get_dataset_label(dataset: str) -> str:
    """Return a data set's display name in its suite's table."""
    is_entry = dataset in catalogue.names()
    return catalogue.get_entry(dataset).get("label", dataset) if is_entry else get_member_name(dataset)


def get_task_label(dataset: str) -> str:
    """Return a data set's display name in a table that spans suites."""
    member = dataset.partition("/")[2]
    is_member = member and get_suite(dataset) != USER_SUITE
    return f"{get_family(dataset)} {member}" if is_member else get_dataset_label(dataset)


def get_entry_label(entry: str) -> str:
    return catalogue.get_entry(entry).get("label", entry.replace("_", " ").capitalize())


def get_catalogue_position(dataset: str) -> tuple[int, int]:
    """Return the index of a data set's suite, and the index of its entry in that suite."""
    suite = get_suite(dataset)
    entries = catalogue.get_suites()[suite].datasets
    return list(catalogue.get_suites()).index(suite), entries.index(get_entry_name(dataset)) if entries else 0


def get_family(dataset: str) -> str:
    entry = get_entry_name(dataset)
    return (
        dataset if get_suite(dataset) == USER_SUITE else catalogue.get_entry(entry).get("kin", get_entry_label(entry))
    )


def group_by_family(datasets: Iterable[str]) -> dict[str, list[str]]:
    families: dict[str, list[str]] = {}
    for dataset in datasets:
        families.setdefault(get_family(dataset), []).append(dataset)
    return families


def is_development_dataset(dataset: str) -> bool:
    """Return whether milbench's own methods were developed on this data set."""
    if get_suite(dataset) == USER_SUITE:
        return False
    name, _, member = dataset.partition("/")
    entry = catalogue.get_entry(name)
    return entry.get("developed_on", False) or member in entry.get("developed_on_members", [])
