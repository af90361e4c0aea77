"""Reading a run's CSV file as a DataFrame, with ids and text restored from the data set."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mil.data import Dataset
from mil.evaluation.results.tables import describe_instances
from mil.utils.files import escape_csv_formula

if TYPE_CHECKING:
    import pandas as pd


def read_table(path: Path, data: Dataset) -> pd.DataFrame:
    """Read `path`. CSV loses types and escapes formulas, so user-supplied values are looked up in `data`."""
    import pandas as pd

    source_values = {"bag": np.asarray(data.bag_ids)}
    if path.name == "instances.csv" and not data.benchmark:
        source_values |= describe_instances(data, range(len(data.bags)))
        if "instance_id" in source_values:
            source_values["instance"] = source_values["instance_id"]
    elif data.multiclass:
        source_values |= {"label": np.array(data.classes), "predicted": np.array(data.classes)}
    dtypes = {str(escape_csv_formula(name)): str for name in source_values}
    unknown_labels = {f"label_{name}": [""] for name in data.label_names or ()}
    table = pd.read_csv(path, dtype=dtypes, keep_default_na=False, na_values=unknown_labels)
    table = table.rename(columns={escape_csv_formula(name): name for name in source_values})
    for name in source_values.keys() & set(table.columns):
        values = pd.unique(source_values[name].astype(object))
        by_cell = {"" if value is None else escape_csv_formula(str(value)): value for value in values}
        table[name] = table[name].map(by_cell).infer_objects()
    return table
