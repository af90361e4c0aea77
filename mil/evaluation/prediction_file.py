"""Parsing and validation of another program's prediction table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mil.data.dataset import Dataset
from mil.data.readers.decoding import read_utf8
from mil.data.readers.delimited import read_delimited
from mil.data.source import Source
from mil.data.tables.names import normalize_name
from mil.data.tables.numeric import parse_number
from mil.data.tables.text_tables import find_label_header
from mil.evaluation.record import Outputs
from mil.utils.formatting import format_values
from mil.utils.labels import get_polarity, normalize_label

_KEY_COLUMNS = ("repeat", "fold", "bag")


class PredictionFile:
    """A table with the columns `repeat`, `fold` and `bag`. Each `read_` method returns its rows in file order."""

    def __init__(self, path: Path, source: Source) -> None:
        if not path.is_file():
            raise source.make_error("is not a file.")
        self.source = source
        self._parsed = read_delimited(read_utf8(path, source), source, find_label_header)

    def read_keys(self) -> list[tuple[int, int, int, str]]:
        """Return each row's line number, repeat, fold and bag."""
        return self._read_columns((), ()).to_records().tolist()

    def read_numbers(self, names: Sequence[str], flag_names: Sequence[str] = ()) -> np.ndarray:
        """Return the columns `names`, followed by `flag_names`, which must hold 0 or 1."""
        table = self._read_columns([*names, *flag_names], ())
        for name in (*names, *flag_names):
            table[name] = self._parse_numbers(table[name])
        for name in flag_names:
            self._check_cells(table[name], table[name].isin((0, 1)), "is neither 1 nor 0")
        return table[[*names, *flag_names]].to_numpy()

    def read_binary(self, data: Dataset) -> Outputs:
        """Read `score`, `predicted` as 0 or 1, and optionally `probability`."""
        table = self._read_columns(("score", "predicted"), ("probability",))
        table["score"] = self._parse_numbers(table.score)
        if "probability" in table:
            table["probability"] = self._parse_numbers(table.probability)
            self._check_cells(table.probability, table.probability.between(0, 1), "is not between 0 and 1")
        table["predicted"] = self._parse_binary_labels(table.predicted, data)
        mean_scores = table.groupby("predicted").score.mean()
        if len(mean_scores) == 1:
            self.source.warn("Every bag is predicted to be of one class.")
        elif mean_scores[1] < mean_scores[0]:
            self.source.warn(
                f"The bags that are predicted positive ({data.positive_label}) have the lower scores, but the AUC "
                "takes high scores as positive. Check for a wrong sign, or for the other class's probability."
            )
        return {name: table[name].to_numpy() for name in table if name not in _KEY_COLUMNS}

    def _check_cells(self, cells: pd.Series, is_valid: pd.Series | np.ndarray, problem: str) -> None:
        """Raise DataError for the first invalid cell."""
        if len(invalid := cells[~is_valid]):
            raise self.source.make_error(
                f"{invalid.tolist()[0]!r} {problem}.", invalid.index[0], f"column {cells.name}"
            )

    def _read_columns(self, required: Sequence[str], optional: Sequence[str]) -> pd.DataFrame:
        source = self.source
        required = [*_KEY_COLUMNS, *required]
        parsed = self._parsed
        header = parsed.names or []
        canonical = {normalize_name(name): name for name in (*required, *optional)}
        names = [
            cell.strip() if cell.strip() in required else canonical.get(normalize_name(cell), "") for cell in header
        ]
        if missing := [name for name in required if name not in names]:
            raise source.make_error(
                f"has no column {missing[0]}. It needs {', '.join(required)}, and its header has "
                f"{format_values(header)}.",
                parsed.header_row,
            )
        used = [name for name in (*required, *optional) if name in names]
        if duplicates := [name for name in used if names.count(name) > 1]:
            raise source.make_error(f"has two columns {duplicates[0]}.", parsed.header_row)
        if not len(parsed.row_numbers):
            raise source.make_error("has a header and no rows.")
        table = pd.DataFrame(parsed.get_text_matrix(), index=parsed.row_numbers, columns=names)[used]
        for name in ("repeat", "fold"):
            numbers = table[name].map(normalize_label)
            self._check_cells(table[name], numbers.str.fullmatch("[0-9]{1,9}"), "is not a whole number from 0 up")
            table[name] = numbers.astype(int)
        return table

    def _parse_numbers(self, cells: pd.Series) -> np.ndarray:
        commas = cells[cells.str.contains(",")]
        values = np.array([parse_number(cell, "," if len(commas) else ".") for cell in cells])
        condition = f", if {commas.iloc[0]!r} in line {commas.index[0]} has a decimal comma" if len(commas) else ""
        self._check_cells(cells, np.isfinite(values), f"is not a finite number{condition}")
        return values

    def _parse_binary_labels(self, cells: pd.Series, data: Dataset) -> pd.Series:
        """Accept the data set's labels; or 1 and 0, 1 and -1, or true and false."""
        labels = np.unique(np.asarray(data.labels)).tolist()
        is_positive = {normalize_label(label): label == data.positive_label for label in labels}
        keys = cells.map(normalize_label)
        as_labels = keys.map(is_positive)
        as_codes = keys.map({key: get_polarity(key) for key in keys.unique()})
        if as_labels.notna().all() and as_codes.notna().all() and (as_labels != as_codes).any():
            raise self.source.make_error(
                f"as the positive label is {data.positive_label}, it is unclear whether {format_values(cells.unique())}"
                " are labels, or mean positive and negative. Write true for a positive bag and false for another.",
                column="column predicted",
            )
        predicted = max(as_labels, as_codes, key=pd.Series.count)
        advice = (
            f"Write 1 for a positive bag and 0 for another, or the data's own labels ({format_values(is_positive)})"
        )
        self._check_cells(cells, predicted.notna(), f"is no class. {advice}, consistently in all rows")
        return predicted.astype(np.int64)
