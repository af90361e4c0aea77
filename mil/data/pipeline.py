"""The stages that an input passes through, once and in this order, to become a `Dataset`."""

from pathlib import Path
from typing import Any

from mil.data.checks import validate_dataset
from mil.data.checks.options import check_options_apply
from mil.data.dataset import Dataset
from mil.data.dataset_builder import DatasetBuilder
from mil.data.labels import select_labelled_bags, set_labels
from mil.data.layouts.detection import locate_bags
from mil.data.layouts.directory import SeparateBags, read_separate_bags
from mil.data.layouts.discovery import discover_files
from mil.data.layouts.grouping import extract_pattern_groups, merge_by_parent, set_groups
from mil.data.layouts.joining import apply_join, join_tables
from mil.data.layouts.label_table import LabelTable, exclude_table_roles, read_label_tables
from mil.data.layouts.splitting import assign_split
from mil.data.source import Source
from mil.data.tables.numbered import apply_column_options
from mil.data.targets import set_outcome


def read_dataset(data: Any, source: Source) -> Dataset:
    """`data` is a `Path`, a DataFrame or an AnnData object. `source` carries the options and collects the notes."""
    with source.translate_os_errors():
        # 1. Discover the files.
        inputs = discover_files(data, source) if isinstance(data, Path) else None

        # 2. Read the tables or arrays, and assign the column roles.
        tables = read_label_tables(inputs, source)
        data_source = exclude_table_roles(tables, source)
        bags = locate_bags(inputs or data, tables, data_source)

        # 3. Join the label tables. Separately stored bags are read here, unless the join excludes them.
        builder = _join_labels(bags, tables, source, data_source)
        has_bag_files = inputs is not None and inputs.is_directory and not inputs.flat_arrays
        check_options_apply(data_source, [table.source for table in tables], has_bag_files, len(builder.bags))

        # 4. Convert the role columns.
        builder = select_labelled_bags(builder, source)
        builder = assign_split(builder, source)
        builder = merge_by_parent(builder, source)
        set_groups(builder, source)
        if source.options.outcome is None:
            set_labels(builder, source)
        apply_column_options(builder, data_source)
        if source.options.outcome is not None:
            set_outcome(builder, source)

        # 5. Validate, and construct the Dataset.
        return validate_dataset(builder, source)


def _join_labels(
    bags: DatasetBuilder | SeparateBags, tables: list[LabelTable], source: Source, data_source: Source
) -> DatasetBuilder:
    pattern_groups = extract_pattern_groups(bags.id_texts, source)
    groups = bags.get_group_column(source) if isinstance(bags, SeparateBags) else bags.role_columns.get("group")
    joined = join_tables(tables, bags.id_texts, pattern_groups or groups, isinstance(bags, SeparateBags), source)
    if pattern_groups is not None:
        joined.role_columns["group"] = pattern_groups
    if isinstance(bags, SeparateBags):
        return apply_join(read_separate_bags(bags, joined, data_source), joined, source)
    return apply_join(bags.take(joined.indices), joined, source)
