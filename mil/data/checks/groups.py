"""Detection of undeclared groups, such as patients, in a metadata column or in the bag ids.

Patients are numerous and have few bags each, unlike the values of a sex, a stage or a site. Ages and counts also
repeat, but at random. So detection requires further evidence: the values are codes or serial numbers, or bags with
equal values are adjacent or share their label.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from mil.data.dataset import Dataset
from mil.data.duplicates import group_duplicate_bags, resolve_split_conflicts
from mil.data.layouts.grouping import blank_missing_ids, match_group_pattern, normalize_group_ids
from mil.data.layouts.ids import unify_id_spellings
from mil.data.source import Source
from mil.data.tables.cells import format_cells, is_date, is_discrete, is_number, parse_ids
from mil.data.tables.names import has_id_suffix, is_covariate
from mil.utils.labels import normalize_id

_MIN_GROUPS = 5  # fewer values are categories
_MANY_GROUPS = 10  # from this count, larger groups are accepted
_SMALL_GROUP_SIZE = 5  # size-weighted mean
_MEDIUM_GROUP_SIZE = 10
_MAX_SIZE_RATIO = 1.3  # of the size-weighted mean to the mean, for groups of similar size
_MIN_AGREEMENT = 0.8
_MAX_P_VALUE = 0.01
_MIN_SERIAL_NUMBERS = 15
_MAX_COUNT_DIGITS = 5
_MAX_ID_WORDS = 8
_ID_SEPARATORS = "-_. /"
# A number with a unit, a pair such as 120/80 or 3+4, or a diagnosis code such as C50.9.
_MEASUREMENT_PATTERN = re.compile(r"[<>]?\d{1,3}([.,]\d+)?( ?[^\d\s]{1,5}|[-+/]\d{1,3})?|[A-Z]\d\d\.\d\d?")
# These name a patient explicitly, so any repetition is sufficient evidence.
_PATIENT_PATTERNS = (r"TCGA-\w\w-\w{4}", r"(?i)^.*?(?:patient|subject|donor)[-_ ]?\d+")
_PATIENT_WORD_PATTERN = r"(?i)(?<![a-z])(?:patient|pat|pt|subject|subj|donor)[-_ ]?\d+"
_DATE_PATTERN = re.compile(r"(?<!\d)(19|20)\d\d([-_./]?)[01]\d\2[0-3]\d(?!\d)")


def group_related_bags(data: Dataset) -> Dataset:
    """Return a constructed dataset with its patients and duplicates grouped. Each change appends a note."""
    if data.detect_groups and data.groups is None and not data.benchmark:
        grouped = replace(data, notes=list(data.notes))
        detect_groups(grouped, Source(data.name, notes=grouped.notes, quiet=True), "Dataset(..., detect_groups=False)")
        data = data if grouped.groups is None else grouped
    return group_duplicate_bags(data)


def encode_classes(data: Dataset) -> np.ndarray:
    """Return a class code per bag. For an outcome, that is the event, the first label, or the side of the median."""
    labels = np.zeros(len(data.bags)) if data.labels is None else data.labels
    if data.outcome is not None:
        first = labels.reshape(len(labels), -1)[:, -1 if data.outcome == "survival" else 0]
        labels = first > np.median(first) if data.outcome == "continuous" else np.nan_to_num(first)
    return np.unique(labels, return_inverse=True)[1]


def detect_groups(data: Dataset, source: Source, undo: str = "dataset.group_column=false") -> None:
    """Set `data.groups` from the column or id pattern that most resembles patient ids. `undo` disables that."""
    if data.groups is not None or not source.options.use_groups:
        return
    classes = encode_classes(data)
    ids = format_cells(data.bag_ids)
    columns = {name: blank_missing_ids(format_cells(values)) for name, values in _iterate_bag_columns(data)}
    candidates = [name for name, values in columns.items() if repeats_like_patient_ids(values, name, classes)]
    if candidates:
        # A per-patient measurement repeats like the id, and tissue blocks subdivide patients.
        id_candidates = [name for name in candidates if looks_like_ids(columns[name], name)]
        name = min(id_candidates or candidates, key=lambda name: len(set(columns[name])))
        groups = normalize_group_ids(columns[name], ids, name, source)
        data.bag_columns.pop(name, None)
        finding = f"The column {name} repeats like a patient's id"
        option = f"dataset.group_column={name}"
    elif pattern := next(_iterate_patient_patterns(ids, classes), None):
        groups = normalize_group_ids(match_group_pattern(ids, pattern), ids, "the patient pattern", source)
        example = " and ".join(ids[groups == groups[pd.Series(groups).duplicated().argmax()]][:2])
        finding = f"The bags' ids repeat like those of patients, as in {example}"
        option = f"\"dataset.group_pattern='{pattern}'\""
    else:
        return
    data.split, split_note = resolve_split_conflicts(data, groups)
    data.groups = parse_ids(groups)
    source.warn(
        f"{finding}: {len(set(groups)):,} values for {len(groups):,} bags. Bags with the same value share a fold."
        f"{split_note} Confirm this with {option}, or set {undo} if the bags are unrelated."
    )


def _iterate_bag_columns(data: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    """Include the instance columns that vary within a bag only by blank cells."""
    yield from data.bag_columns.items()
    for name, arrays in data.instance_columns.items():
        if all(pd.Series(array).nunique() <= 1 for array in arrays):
            yield name, np.array([array[pd.notna(array).argmax()] for array in arrays], dtype=object)


def repeats_like_patient_ids(values: np.ndarray, name: str, classes: np.ndarray) -> bool:
    """Return whether a column with one text per bag resembles patient ids."""
    is_named = has_id_suffix(name)
    # Letter case is significant in values such as SMILES.
    ignores_case = is_named or all(re.fullmatch(r"[^\W\d]*[-_ ]?[\d.]*", text) for text in values)
    repeats = _RepeatStatistics(unify_id_spellings(values) if ignores_case else values, classes)
    names_person = is_named and len(re.findall(r"[^\W_]+", name)) > 2  # site_patient_id, but not site_id
    if not repeats.may_be_groups or is_fold_name(name) or (is_covariate(name) and not names_person):
        return False
    distinct = repeats.distinct
    if any(map(is_date, distinct)) or not is_discrete(distinct):
        return False
    are_codes = all(map(_is_code, distinct))
    are_numbers = all(map(is_number, distinct))
    if not repeats.have_typical_sizes:
        return (is_named or are_codes or (are_numbers and repeats.are_adjacent)) and repeats.share_labels
    if is_named or repeats.share_labels or repeats.are_adjacent:
        return True
    if are_numbers and not are_codes:
        numbers = set(map(normalize_id, distinct))
        sequences = ({str(start + offset) for offset in range(len(numbers))} for start in (0, 1))
        # Many random draws, as of a score, also cover a range, but with Poisson-distributed counts.
        may_be_random = repeats.sizes.mean() > 3 and 2 * repeats.sizes.var() > repeats.sizes.mean()
        return len(numbers) >= _MIN_SERIAL_NUMBERS and numbers in sequences and not may_be_random
    return len(distinct) >= _MANY_GROUPS and (are_codes or repeats.sizes.min() == repeats.sizes.max())


def is_fold_name(name: str) -> bool:
    return name.casefold().endswith(("fold", "split"))


def looks_like_ids(values: np.ndarray, name: str) -> bool:
    return has_id_suffix(name) or all(map(_is_code, filter(None, values)))


def _is_code(text: str) -> bool:
    """Return whether a text mixes digits with other characters, or has more digits than a count."""
    if is_number(text):
        return text.startswith("00") or (len(text) > _MAX_COUNT_DIGITS and not text.endswith("000"))
    return bool(re.search(r"\d", text)) and not _MEASUREMENT_PATTERN.fullmatch(text)


class _RepeatStatistics:
    """Statistics of the groups that the non-blank values of a column form."""

    def __init__(self, values: np.ndarray, classes: np.ndarray) -> None:
        is_present = values != ""
        self.codes, self.distinct = pd.factorize(values[is_present])
        self.classes = classes[is_present]
        self.sizes = sizes = np.bincount(self.codes)
        self.may_be_groups = self.have_typical_sizes = False
        if len(sizes) < max(_MIN_GROUPS, len(set(classes.tolist())) + 1) or sizes.max() == 1 or is_present.mean() < 0.5:
            return
        weighted_size = float((sizes**2).sum() / sizes.sum())
        are_similar = bool(weighted_size <= _MAX_SIZE_RATIO * sizes.mean())
        are_moderate = len(sizes) >= _MANY_GROUPS and (weighted_size <= _MEDIUM_GROUP_SIZE or are_similar)
        self.have_typical_sizes = weighted_size <= _SMALL_GROUP_SIZE or are_moderate
        self.may_be_groups = self.have_typical_sizes or are_similar

    @property
    def share_labels(self) -> bool:
        """Whether nearly all bags have the class of the first bag of their group."""
        first_indices = np.unique(self.codes, return_index=True)[1]
        count = (self.classes == self.classes[first_indices][self.codes]).sum() - len(first_indices)
        return self._is_significant(count, ((np.bincount(self.classes) / len(self.classes)) ** 2).sum())

    @property
    def are_adjacent(self) -> bool:
        """Whether nearly all bags directly follow another bag of their group."""
        expected_count = (self.sizes * (self.sizes - 1)).sum() / len(self.codes)
        probability = expected_count / (len(self.codes) - len(self.sizes))
        return self._is_significant((np.diff(self.codes) == 0).sum(), probability)

    def _is_significant(self, count: int, probability: float) -> bool:
        """Apply a binomial test to `count`, among the bags that are not the first of their group."""
        trial_count = len(self.codes) - len(self.sizes)
        return bool(count >= _MIN_AGREEMENT * trial_count and bdtrc(count - 1, trial_count, probability) < _MAX_P_VALUE)


def _iterate_patient_patterns(ids: np.ndarray, classes: np.ndarray) -> Iterator[str]:
    """Yield values of `group_pattern` whose groups resemble patients: known forms, prefixes, then single words."""
    # train_1 and test_1 are unrelated, even if both parts are ordered by label.
    names_parts = all(re.match(r"(?i)(x_?)?(train|val|test|fold)", text) for text in ids)
    for pattern in _PATIENT_PATTERNS if names_parts else (*_PATIENT_PATTERNS, _PATIENT_WORD_PATTERN):
        matches = list(filter(None, match_group_pattern(ids, pattern)))
        if len(ids) / 2 <= len(matches) > len(set(matches)) >= _MIN_GROUPS:
            yield pattern
    separators = "".join(separator for separator in _ID_SEPARATORS if any(separator in text for text in ids))
    word = f"[^{separators}]+"
    separator = separators if separators in ("_", "-") else f"[{separators}]"
    word_count = min(max(len(re.findall(word, text)) for text in ids), _MAX_ID_WORDS) if separators else 1
    prefixes = ["^" + separator.join([word] * count) for count in range(1, word_count)]
    if all(re.fullmatch(r"\D*\d+(\D+\d*)?", text) for text in ids):
        prefixes.append(r"^\D*\d+")  # P01a, P01S2
    for pattern in prefixes:
        groups = match_group_pattern(ids, pattern)
        repeats = _RepeatStatistics(groups, classes)
        if not repeats.may_be_groups or any(map(_is_date_or_site, repeats.distinct)) or _ends_in_date(pattern, ids):
            continue
        has_digits = any(re.search(r"\d", prefix) for prefix in repeats.distinct)
        are_ids = has_digits or (len(repeats.sizes) >= _MANY_GROUPS and repeats.sizes.max() <= _SMALL_GROUP_SIZE)
        evidence = (are_ids and _have_recurring_suffixes(ids, groups, separators), repeats.share_labels)
        if any(evidence) if repeats.have_typical_sizes else all(evidence):
            yield pattern
    for count in () if names_parts else range(1, word_count):
        pattern = f"^{(word + separator) * count}({word})"
        repeats = _RepeatStatistics(match_group_pattern(ids, pattern), classes)
        if repeats.have_typical_sizes and not _ends_in_date(pattern, ids):
            are_codes = all(_is_code(text) and not _is_date_or_site(text) for text in repeats.distinct)
            if repeats.share_labels or (are_codes and repeats.are_adjacent):
                yield pattern


def _ends_in_date(pattern: str, ids: np.ndarray) -> bool:
    """Return whether `pattern` selects a date, or its year or month, in every id."""
    pairs = ((re.search(pattern, text), _DATE_PATTERN.search(text)) for text in ids)
    return all(match and date and date.start() < match.end() <= date.end() for match, date in pairs)


def _is_date_or_site(prefix: str) -> bool:
    """True for `site3`, but not for `site3_p12`."""
    last_word = re.findall(r"[^\W\d_]+", prefix)[-1:]
    return is_date(prefix) or (len(re.findall(r"\d+", prefix)) == 1 and any(map(is_covariate, last_word)))


def _have_recurring_suffixes(ids: np.ndarray, groups: np.ndarray, separators: str) -> bool:
    """Return whether the same few suffixes, such as DX1 and DX2, distinguish the bags within each group."""
    is_shared = pd.Series(groups).duplicated(keep=False).to_numpy() & (groups != "")
    suffixes = map(str.removeprefix, ids[is_shared], groups[is_shared], strict=True)
    words = [re.findall(f"[^{separators}]+" if separators else ".+", suffix) for suffix in suffixes]
    for count in range(1, _MAX_ID_WORDS):
        keys = [tuple(suffix_words[:count]) for suffix_words in words]
        if len(set(zip(groups[is_shared], keys, strict=True))) >= _MIN_AGREEMENT * len(keys):
            return 2 * len(set(keys)) <= len(keys)
    return False
