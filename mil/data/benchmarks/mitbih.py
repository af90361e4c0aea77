"""ECG records of the MIT-BIH Arrhythmia Database (Moody & Mark 2001). The bags and the features are milbench's."""

from pathlib import Path

import numpy as np

from mil.data import catalogue
from mil.data.benchmarks._common import resolve_member
from mil.data.dataset import Dataset
from mil.data.download import fetch
from mil.utils.extras import import_extra

BEATS_PER_BAG = 350
WINDOW_OFFSETS = np.arange(-90, 162).reshape(-1, 6)  # samples from a beat's annotation; one row per feature
_SAMPLING_RATE = 360  # Hz
_BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")  # the other annotations mark rhythm changes and noise
_PATIENT_BY_RECORD = {"202": "201"}


def load_mitbih(beat: str = "ventricular") -> Dataset:
    """Load bags of consecutive beats, grouped by patient. A bag is positive if it has a beat of the type `beat`."""
    beat = resolve_member("mitbih", beat)
    entry = catalogue.get_entry("mitbih")
    records = entry["records"].split()
    files = [f"{record}.{extension}" for record in records for extension in ("atr", "dat", "hea")]
    directory = fetch(catalogue.get_file_set("mitbih", files))

    bags, bag_ids, patients, bag_symbols = [], [], [], []
    for record in records:
        features, symbols = _read_beats(directory / record)
        for index in range(len(features) // BEATS_PER_BAG):
            rows = slice(index * BEATS_PER_BAG, (index + 1) * BEATS_PER_BAG)
            bags.append(features[rows])
            bag_ids.append(f"{record}-{index + 1}")
            patients.append(_PATIENT_BY_RECORD.get(record, record))
            bag_symbols.append(symbols[rows])

    witness_symbols = entry["members"][beat]["symbols"]
    instance_labels = [np.isin(symbols, witness_symbols).astype(np.int64) for symbols in bag_symbols]
    return Dataset(
        bags=bags,
        labels=np.array([labels.max() for labels in instance_labels]),
        bag_ids=np.array(bag_ids),
        instance_labels=instance_labels,
        name=f"mitbih/{beat}",
        groups=np.array(patients),
        feature_names=[*(f"voltage_{offset}" for offset in WINDOW_OFFSETS[:, 0]), "interval_before", "interval_after"],
        instance_columns={"symbol": bag_symbols},
    )


def _read_beats(record: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and the annotation symbol of each beat, except the first and the last."""
    wfdb = import_extra("wfdb", "ecg", "The data set mitbih")
    signal = wfdb.read_record(record, layout="uniform", channels=[0]).signals.values[:, 0]
    annotations = wfdb.read_annotations(record, annotator="atr")
    is_beat = np.isin(annotations.symbol, _BEAT_SYMBOLS)
    samples = annotations.sample[is_beat]
    voltages = signal[samples[1:-1, None, None] + WINDOW_OFFSETS].mean(axis=2)
    voltages -= np.median(voltages, axis=1, keepdims=True)
    intervals = np.diff(samples) / _SAMPLING_RATE
    return np.column_stack((voltages, intervals[:-1], intervals[1:])), np.array(annotations.symbol)[is_beat][1:-1]
