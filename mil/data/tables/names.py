"""Conventional column names."""

import re
from collections.abc import Iterable
from typing import Any

from mil.data.options import ReadOptions
from mil.data.tables.cells import format_cell


def build_id_names(entities: str) -> set[str]:
    """Return the normalized names of an id column for each of the space-separated `entities`."""
    suffixes = ("", "id", "ids", "name", "no", "number", "index")
    return {entity + suffix for entity in entities.split() for suffix in suffixes}


# These may also name a measurement, so they stay features if another column is the label.
AMBIGUOUS_LABEL_NAMES = {"target", "y", "outcome", "activity", "active", "diagnosis"}
# For each role, tiers of normalized names in descending priority.
ROLE_NAMES = {
    "bag": [
        build_id_names("bag milbag") | {"bags", "bagidx"},
        build_id_names("molecule mol compound image slide document doc"),
    ],
    "label": [
        {"baglabel", "baglabels", "bagclass", "bagclasslabel"},
        {"label", "labels", "class", "classlabel"},
        AMBIGUOUS_LABEL_NAMES,
    ],
    "instance_label": [{"instancelabel", "instancelabels", "instanceclass", "instlabel", "witness"}],
    "instance_id": [
        build_id_names("instance inst") | {"instanceidx"},
        build_id_names("conformer conformation patch tile") | {"confid"},
    ],
    "group": [build_id_names("group") | {"groups"}, build_id_names("patient subject donor mrn medicalrecord")],
}
RESERVED_NAMES = {name for tiers in ROLE_NAMES.values() for tier in tiers for name in tier} - AMBIGUOUS_LABEL_NAMES
CASE_NAMES = build_id_names("case")
GROUP_NAMES = CASE_NAMES.union(*ROLE_NAMES["group"])
ID_NAMES = [*ROLE_NAMES["bag"], build_id_names("file sample scan wsi") | {"id", "ids", "name", "path", "filepath"}]
INDEX_PATTERN = re.compile(r"id|idx|index|rowid|rownumber|unnamed\d+|indexlevel\d+")
ROW_NUMBER_PATTERN = re.compile(r"|index|idx|row|rownumber|unnamed\d+")
_BAG_NAMES = set().union(*ROLE_NAMES["bag"])
# Attributes of a patient or a site. Only the name distinguishes them from a second label or a patient number.
_COVARIATE_PATTERN = re.compile(
    r"(^| )(age|sex|gender|male|female|smok\w+|race|ethnicity|stage|tnm|grade|site|cent(er|re)|hospital|cohort"
    r"|clinic|institution|lab|plate|gleason|weight|height|bmi|scanner|batch|date|years?|months?|days?"
    r"|dose|dosage|treatment|arm|ecog|magnification|timepoint|visit)($| )"
)
_ID_SUFFIX = re.compile(r"(^| )(id|idx|uid|mrn|k?fold|split)$")
_NON_ALPHANUMERIC = re.compile(r"[\W_]+")


def normalize_name(name: Any) -> str:
    """Return a name in lower case, without spaces or punctuation."""
    return _NON_ALPHANUMERIC.sub("", format_cell(name).casefold())


def split_words(name: str) -> str:
    """Return the words of a snake_case or camelCase name, in lower case and separated by spaces."""
    return _NON_ALPHANUMERIC.sub(" ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).casefold().strip()


def is_covariate(name: str) -> bool:
    return bool(_COVARIATE_PATTERN.search(split_words(name)))


def has_id_suffix(name: str) -> bool:
    """Return True for names such as `cell_id`, `CellID` and `cv fold`, but not `lipid`."""
    return bool(_ID_SUFFIX.search(split_words(name)))


def contains_bag_name(cells: Iterable[Any], options: ReadOptions) -> bool:
    """Return whether a row contains a conventional or the configured name of the bag column."""
    configured = normalize_name(options.columns.get("bag", ""))
    names = _BAG_NAMES | {configured} if configured and not configured.isdigit() else _BAG_NAMES
    return not names.isdisjoint(map(normalize_name, cells))
