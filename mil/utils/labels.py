"""Spelling and meaning of labels, shared by the file readers and the estimators."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

INTEGER_PATTERN = re.compile(r"[+-]?[0-9]{1,18}([.,][0-9]*)?(e[+-]?[0-9]{1,2})?")
_POSITIVE = {"1", "+", "true", "t", "yes", "y", "positive", "pos", "p", "active", "present"}
_NEGATIVE = {"0", "-1", "-", "false", "f", "no", "n", "negative", "neg", "inactive", "absent"}
_BASELINE = {"normal", "healthy", "benign", "control", "background", "wildtype", "safe", "stable", "clean"}
# Matched against a label without case, spaces, punctuation or a trailing remark in parentheses.
_MISSING_PATTERN = re.compile(
    r"na|nan|nat|null|tb[acd]|qns|unk|un(known|available|label+ed|specified|tested|reported|assigned|evaluable|graded)"
    r"|(data|results?|value|label)?(missing|pending)(data|results?|value|label|review)?|awaiting.*|discrepancy"
    r"|no(data|label|result|value|info|information)|tobe(determined|confirmed)|cannotbe(assessed|determined|evaluated)"
    r"|unknown(or)?(other|status|not.*)|dontknow|(data|.*but)?not(yet)?(avail(able)?|applicable|performed|done|run"
    r"|known|given|evaluable|allowedtocollect|(evaluat|report|test|assess|determin|specifi|record|collect|measur"
    r"|provid|stat|label+|grad|examin|document|scor|review|annotat|analy[sz])ed)"
)
# Missing values in a numeric or yes/no column, but possible classes elsewhere.
_INCONCLUSIVE_PATTERN = re.compile(
    r"none|n[dekr]|equivocal|indeterminate|inconclusive|invalid|insufficient.*|notsure"
    r"|un(determined|certain|sure|clear|classified|defined)"
)
_MISSING_CODES = {"-9", "-99", "-999", "-9999", "99", "999", "9999"}


def normalize_label(label: Any) -> str:
    """Map `Yes` and `yes`, or `1`, `+1` and `1.0`, to one spelling."""
    text = label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
    text = unicodedata.normalize("NFKC", text.strip()).casefold().replace("\u2212", "-")
    if INTEGER_PATTERN.fullmatch(text) and not text.isdecimal():
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return text


def normalize_id(text: str) -> str:
    """Map the ids `P1` and `p1`, or `001`, `1` and `1.0`, to one spelling."""
    return re.sub(r"^0+(?=\d+$)", "", normalize_label(text))


def get_polarity(label: Any) -> bool | None:
    """Return whether a label means positive or negative by itself, or None if it means neither."""
    text = re.sub(r"(?<=^[01]): ?[a-z].*", "", normalize_label(label))  # cBioPortal writes 1:DECEASED
    return True if text in _POSITIVE else False if text in _NEGATIVE else None


def is_baseline_label(label: Any) -> bool:
    """Return whether a label, such as `normal` or `healthy`, names the class without witnesses."""
    word = re.sub(r"^\d+|[\W_]+", "", normalize_label(label))  # class directories are often numbered, as in 0-normal
    return word.removesuffix("s") in _BASELINE


def find_missing_labels(labels: Iterable[Any]) -> list[Any]:
    """Return the distinct labels that denote a missing value.

    `NA` or `[Not Available]` always does. `None`, `-` or `Equivocal` does if the other labels are numbers or a pair
    such as yes and no. `99` or `-999` does if it is far outside the range of the other labels.

    Examples
    --------
    >>> find_missing_labels(["yes", "no", "None", "Pending"]), find_missing_labels(["None", "mild", "severe"])
    (['None', 'Pending'], [])
    """
    texts = {label: normalize_label(label) for label in dict.fromkeys(labels)}
    words = {text: re.sub(r"(?<=\w) \(.*\)$|[\W_]+", "", text) for text in texts.values()}
    missing = {text for text, word in words.items() if _MISSING_PATTERN.fullmatch(word) and text[-1] not in "+-"}
    missing |= {text for text in words if re.fullmatch(r"|\.+|\?+|'?[-_]{2,}|[\u2013\u2014]|#[a-z/0]+[!?]", text)}
    candidates = {text for text, word in words.items() if _INCONCLUSIVE_PATTERN.fullmatch(word) or text == "-"}
    classes = sorted(words.keys() - missing - candidates - _MISSING_CODES)
    are_numbers = all(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", text) for text in classes)
    if len(classes) > 1 and (are_numbers or infer_positive_label(classes) is not None):
        missing |= candidates
        if not any(re.match(r"-\d{3}", text) for text in classes):
            missing |= {"-999", "-9999"}
    if len(classes) > 1 and all(re.fullmatch(r"-1|[0-5]", text) for text in classes):
        missing |= _MISSING_CODES
    return [label for label, text in texts.items() if text in missing]


def infer_positive_label(classes: list[Any]) -> Any | None:
    """Return the one of `classes` that is positive by its meaning, or None. Test the result with `is None`.

    Examples are `yes` and `no`, `musk` and `non-musk`, or `cancer` and `normal`. For `healthy` and `unhealthy` the
    negation and the meaning disagree, so the result is None.
    """
    if len(classes) == 1:
        return classes[0] if get_polarity(classes[0]) else None
    if len(classes) != 2:
        return None
    pairs = classes, classes[::-1]
    for one, other in pairs:
        if re.fullmatch(rf"(non|not|no|in|un)[\W_]*{re.escape(normalize_label(one))}", normalize_label(other)):
            return None if is_baseline_label(one) else one
    for one, other in pairs:
        if get_polarity(one) and get_polarity(other) is False:
            return one
        if is_baseline_label(other) and not is_baseline_label(one) and get_polarity(one) is not False:
            return one
    return None
