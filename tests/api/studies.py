"""Small generated studies for the tests of the Python API."""

import numpy as np
import pandas as pd

import mil

MARKERS = ["cd3", "cd4", "cd8"]


def cells(seed=0, n_donors=24, statuses=("healthy", "sick"), first=0):
    """Eight cells per donor. A donor of the k-th status has three cells that are high in the k-th marker."""
    rng = np.random.default_rng(seed)
    frames = []
    for donor in range(first, first + n_donors):
        code = donor % len(statuses)
        X = rng.normal(size=(8, 3))
        X[:3, code] += 5 * (code > 0)
        kinds = ["=blast" if code else "NA"] * 3 + ["NA"] * 5
        about = {"donor": f"{donor:03}", "status": statuses[code], "cell_type": kinds}
        frames.append(pd.DataFrame(100 * X + 7, columns=MARKERS).assign(**about))
    return pd.concat(frames, ignore_index=True)


def study(frame=None, **options):
    """The table as a data set, with the cells' types beside their features."""
    frame = cells(**options) if frame is None else frame
    donors = [part for _, part in frame.groupby("donor", sort=False)]
    labels = np.array([part["status"].iloc[0] for part in donors])
    return mil.data.Dataset(
        [part[MARKERS].to_numpy() for part in donors],
        labels,
        np.array([part["donor"].iloc[0] for part in donors]),
        name="cells",
        positive_label="sick" if len(set(labels)) == 2 else None,
        feature_names=MARKERS,
        instance_columns={"cell_type": [part["cell_type"].to_numpy() for part in donors]},
    )
