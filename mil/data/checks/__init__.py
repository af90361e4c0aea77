"""The last reading stage: build the `Dataset`, remove leaking features, and group related bags."""

import re
from collections.abc import Iterable
from dataclasses import fields, replace

import numpy as np

from mil.bags import Bags, as_bags, open_bags
from mil.data.checks.groups import detect_groups, encode_classes
from mil.data.checks.leakage import PATIENT_ID, Finding, LeakDetector
from mil.data.checks.ranges import FeatureRanges, compute_ranges
from mil.data.checks.restatement import TargetComponent, decompose_target
from mil.data.checks.values import check_finite, remove_padding
from mil.data.dataset import Dataset
from mil.data.dataset_builder import DatasetBuilder
from mil.data.duplicates import group_duplicate_bags
from mil.data.readers.bag_matrices import select_columns
from mil.data.source import Source
from mil.data.tables.names import normalize_name
from mil.utils.formatting import format_values

_MAX_LISTED_FEATURES = 12


def validate_dataset(builder: DatasetBuilder, source: Source) -> Dataset:
    """Build and check the dataset. Small bags are loaded, and large ones stay in their files."""
    options = source.options
    data = _build_dataset(builder, source)
    if options.on_open is not None:
        options.on_open(data)
    if unpadded := remove_padding(builder, data.bags, source):
        builder = unpadded
        data = _build_dataset(builder, source)
    targets = decompose_target(data) if options.require_labels else []
    subsets = [target.values == side for target in targets if target.is_binary for side in (0, 1)]
    ranges = compute_ranges(data.bags, [np.ones(len(data.bags), dtype=bool), *subsets])
    check_finite(data, ranges, builder, source)
    _check_instance_labels(data, source)
    if options.require_labels:
        if len(data.bags) > 2 and ranges.sizes.max() == 1 and not builder.bag_locations:
            source.warn("Every bag has a single instance. Check dataset.bag_column.")
        data = _drop_features(data, _find_leaks(data, targets, ranges, builder, source), builder, source)
        # After the removal, because copies of a bag may differ in a row counter.
        if (grouped := group_duplicate_bags(data)) is not data:
            source.warn(grouped.notes[-1])
            data = grouped
    if isinstance(data.bags, Bags):
        source.notes.append("The bags stay in their files, and are read as they are needed.")
        data.bags = as_bags(data.bags, allow_nan=options.impute is not None)
    names = data.feature_names or np.delete(builder.feature_numbers, list(data.dropped_features)).tolist()
    listed = format_values([*names[:9], "...", names[-1]] if len(names) > _MAX_LISTED_FEATURES else names, 12)
    source.notes.append(f"Features ({len(names):,}): {'' if data.feature_names else 'columns '}{listed}.")
    data.notes = source.notes
    return data


def _build_dataset(builder: DatasetBuilder, source: Source) -> Dataset:
    values = {item.name: getattr(builder, item.name) for item in fields(Dataset)}
    values |= {name: getattr(source.options, name) for name in ("impute", "outcome", "group_duplicates")}
    values |= {"bags": open_bags(builder.bags, builder.feature_names, allow_nan=True), "notes": source.notes}
    # Missing labels are already excluded, and `_find_leaks` detects the groups.
    values.update(literal_labels=True, detect_groups=False)
    return Dataset(**values)


def _check_instance_labels(data: Dataset, source: Source) -> None:
    if data.labels is None or data.instance_labels is None or data.positive_label is None:
        return
    is_inconsistent = np.array([(labels == 1).any() for labels in data.instance_labels]) != data.y
    if is_inconsistent.any():
        bag_ids = format_values(data.bag_ids[is_inconsistent])
        source.warn(f"Some positive bags have no positive instance, or negative bags have one: {bag_ids}.")


def _find_leaks(
    data: Dataset, targets: list[TargetComponent], ranges: FeatureRanges, builder: DatasetBuilder, source: Source
) -> dict[int, Finding]:
    """Return the findings by feature index. Detects groups too, on which the significance of a leak depends."""
    options = source.options
    trusted = {normalize_name(column) for column in (*options.keep_columns, *(options.feature_names or ()))} - {""}
    detector = LeakDetector(data, targets, ranges)
    numbers = builder.feature_numbers[ranges.features]

    def select_untrusted(findings: dict[int, Finding]) -> dict[int, Finding]:
        is_expected = options.n_features == len(builder.feature_numbers)  # by a model
        spellings = {k: {normalize_name(detector.names[k]), str(numbers[k])} for k in findings}
        return {k: findings[k] for k in findings if not is_expected and trusted.isdisjoint(spellings[k])}

    findings = select_untrusted(detector.find_identifiers(encode_classes(data)))
    for column in (column for column, finding in findings.items() if finding is PATIENT_ID):
        data.bag_columns.setdefault(detector.names[column] or str(numbers[column]), ranges.low[:, column])
    detect_groups(data, source)
    for column, finding in select_untrusted(detector.find_target_leaks()).items():
        if column not in findings or not finding.is_ambiguous:
            findings[column] = finding
    return {int(ranges.features[column]): findings[column] for column in sorted(findings)}


def _drop_features(data: Dataset, findings: dict[int, Finding], builder: DatasetBuilder, source: Source) -> Dataset:
    """Remove the suspect features, or raise an error if any of them may be a measurement."""
    if not findings:
        return data
    names = data.feature_names or [""] * len(builder.feature_numbers)
    has_named_columns = builder.pending_roles is None
    is_one_table = has_named_columns and not builder.bag_locations

    def format_arguments(features: Iterable[int]) -> str:
        columns = (str(names[k] if has_named_columns and names[k] else builder.feature_numbers[k]) for k in features)
        return ",".join(column if re.fullmatch(r"\w+", column) else f'"{column}"' for column in columns)

    problems: list[str] = []
    for finding in dict.fromkeys(findings.values()):
        features = [feature for feature in findings if findings[feature] == finding]
        titles = format_values((names[k] or f"number {builder.feature_numbers[k]}" for k in features), 20)
        message = f"{'Feature' if len(features) == 1 else 'Each of the features'} {titles} {finding.reason}."
        if not finding.is_ambiguous:
            undo = f"For a real measurement, set 'dataset.keep_columns=[{format_arguments(features)}]'."
            message += f" It is not used as a feature. {undo}"
        if finding.option and (is_one_table or finding.option == "instance_label_column"):
            message += f" To use it in that role, set dataset.{finding.option}={format_arguments(features[:1])}."
        report = problems.append if finding.is_ambiguous else source.warn
        report(message)
    if problems:
        arguments = format_arguments(feature for feature, finding in findings.items() if finding.is_ambiguous)
        raise source.make_error(
            f"{' '.join(problems)} That can inflate every result. Set 'dataset.ignore_columns=[{arguments}]', or, for "
            f"a real measurement, 'dataset.keep_columns=[{arguments}]'."
        )
    remaining = np.delete(np.arange(len(names)), list(findings))
    if not len(remaining):
        advice = f"To use them, set 'dataset.keep_columns=[{format_arguments(findings)}]'."
        raise source.make_error(f"has no feature that is not suspect. {advice}")
    feature_names = data.feature_names and [names[feature] for feature in remaining]
    matrices = builder.bags if isinstance(data.bags, Bags) else data.bags
    bags = open_bags([select_columns(bag, remaining) for bag in matrices], feature_names, allow_nan=True)
    dropped_features = {feature: names[feature] for feature in findings}
    return replace(data, bags=bags, feature_names=feature_names, dropped_features=dropped_features)
