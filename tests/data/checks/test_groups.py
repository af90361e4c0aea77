"""Undeclared patients are detected and grouped, and covariates are not."""

import re

import numpy as np
import pandas as pd
import pytest

from mil.data import Dataset, from_frame
from mil.data.checks.groups import group_related_bags
from mil.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("error::mil.exceptions.DataWarning")


def read_study(ids, y, *, columns=None, **options):
    features = np.random.default_rng(0).random((2 * len(ids), 2))
    frame = pd.DataFrame({"bag": np.repeat(ids, 2), "u": features[:, 0], "v": features[:, 1]})
    return from_frame(frame, labels=pd.DataFrame({"bag": ids, "label": y, **(columns or {})}), **options)


def make_patients(patient_count=20, sizes=(1, 4), seed=0):
    """Return the patient of each bag, and labels that are constant per patient."""
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(patient_count), rng.integers(*sizes, patient_count))
    return patients, rng.permutation(np.arange(patient_count) % 2)[patients]


def make_bag_ids(count):
    return [f"s{k}" for k in range(count)]


SPELLINGS = {
    "codes": lambda patient: f"p{patient}",
    "serial numbers": lambda patient: patient + 1,
    "record numbers": lambda patient: 7919 * patient % 9000 + 1000,
    "words": lambda patient: "Mouse " + "abcdefghijklmnopqrstuvwxyz"[patient],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("evidence", ["one label", "adjacent"])
def test_column_that_repeats_like_patients_becomes_group(spelling, evidence):
    patients, y = make_patients()
    order = np.random.default_rng(1).permutation(len(y))
    patients = patients[order] if evidence == "one label" else patients
    code = [SPELLINGS[spelling](patient) for patient in patients]
    with pytest.warns(DataWarning, match="column code repeats like a patient's id: 20 values"):
        data = read_study(make_bag_ids(len(y)), y[order], columns={"code": code})
    assert data.groups.tolist() == code
    assert read_study(make_bag_ids(len(y)), y[order], columns={"code": code}, group_column=False).groups is None


def test_few_patients_with_many_bags_are_detected():
    patients, y = make_patients(8, (10, 11))
    with pytest.warns(DataWarning, match="8 values for 80 bags"):
        read_study(make_bag_ids(80), y, columns={"animal": patients + 1})


def test_id_column_is_preferred_to_patient_measurement():
    patients, y = make_patients()
    columns = {"pulse": 60 + patients // 2 * 2 + y, "code": [f"p{patient}" for patient in patients]}
    with pytest.warns(DataWarning, match="column code repeats"):
        assert list(read_study(make_bag_ids(len(y)), y, columns=columns).bag_columns) == ["pulse"]


@pytest.mark.parametrize("bag_count", [12, 24, 40, 200])
@pytest.mark.parametrize("seed", range(2))
def test_covariates_do_not_become_groups(bag_count, seed):
    rng = np.random.default_rng(seed)
    columns = {
        "sex": rng.choice(["f", "m"], bag_count),
        "age": rng.integers(30, 80, bag_count),
        "Alter": 40 + np.arange(bag_count) % 20,
        "pT": rng.choice(["T1a", "T1b", "T1c", "T2a", "T2b", "T3", "T4a", "T4b"], bag_count),
        "ki67": [f"{5 * k}%" for k in rng.integers(1, 19, bag_count)],
        "icd": [f"C50.{k}" for k in rng.integers(0, 10, bag_count)],
        "pressure": [f"{10 * high}/{10 * low}" for high, low in rng.integers((10, 6), (16, 10), (bag_count, 2))],
        "length": [f"{k} cm" for k in rng.integers(155, 195, bag_count)],
        "nodes": rng.poisson(4, bag_count),
        "platelets": 1000 * rng.integers(150, 250, bag_count),
        "collected": [f"2020-{k:02}" for k in rng.integers(1, 13, bag_count)],
    }
    ids = [f"site{k % 6}_{k // 6:03}" for k in range(bag_count)]
    data = read_study(ids, rng.permutation(np.arange(bag_count) % 2), columns=columns)
    assert data.groups is None and list(data.bag_columns) == list(columns)


@pytest.mark.parametrize(
    "form", ["patient_{p:03}_node_{k}", "TCGA-A1-{p:04}-01Z-DX{k}.{n}", "P{p}S{k}", "slide{n}_pat{p}", "{p}-{k}"]
)
def test_patients_in_bag_ids_become_groups(form):
    patients, y = make_patients()
    ids = [form.format(p=patient, k=(patients[:n] == patient).sum(), n=n) for n, patient in enumerate(patients)]
    with pytest.warns(DataWarning, match="ids repeat like those of patients") as caught:
        data = read_study(ids, y)
    assert pd.factorize(data.groups)[0].tolist() == patients.tolist()
    assert read_study(ids, y, group_column=False).groups is None
    pattern = re.search("group_pattern='(.*)'", str(caught[0].message))[1]
    assert pd.factorize(read_study(ids, y, group_pattern=pattern).groups)[0].tolist() == patients.tolist()


@pytest.mark.parametrize("spellings", [("P1", "p1"), ("001", "1"), ("1", "1.0"), ("P-01", "P1")])
def test_spellings_of_patient_id_are_merged(spellings):
    with pytest.warns(DataWarning, match=f"{spellings[1]} = {spellings[0]}"):
        data = read_study(make_bag_ids(4), [0, 0, 1, 1], columns={"patient": [*spellings, "x", "y"]})
    assert data.groups.tolist() == [spellings[0], spellings[0], "x", "y"]


@pytest.mark.parametrize("blank", [None, "Unknown"])
def test_bag_with_blank_patient_is_its_own_group(blank):
    patients, y = make_patients(sizes=(3, 4))
    codes = [blank, *(f"M{patient:04}" for patient in patients[1:-1]), blank]
    with pytest.warns(DataWarning, match="column chart repeats"):
        data = read_study(make_bag_ids(60), y, columns={"chart": codes})
    assert data.groups.tolist() == ["s0", *codes[1:-1], "s59"]


def test_smiles_that_differ_in_letter_case_are_not_patients():
    smiles = ["C" * length + ring for length in range(1, 21) for ring in ("c1ccccc1", "C1CCCCC1")]
    y = np.random.default_rng(0).normal(size=40)
    assert read_study(make_bag_ids(40), y, columns={"smiles": smiles}, outcome="continuous").groups is None


def test_numbered_parts_are_not_patients():
    ids = [f"{part}_{index}" for part in ("train", "test") for index in range(20)]
    assert read_study(ids, np.arange(40) % 2).groups is None


def test_predefined_split_keeps_test_part_and_excludes_its_patients_from_training():
    ids = [f"TCGA-AB-{1000 + index // 2}-01Z-00-DX{index % 2 + 1}" for index in range(20)]
    options = {"columns": {"part": ["train"] * 15 + ["test"] * 5}, "split_column": "part"}
    with pytest.warns(DataWarning, match=f"excluded from training: {ids[14]}"):
        data = read_study(ids, np.arange(20) // 2 % 2, **options)
    assert data.split.tolist() == ["train"] * 14 + [""] + ["test"] * 5
    assert "" not in read_study(ids, np.arange(20) // 2 % 2, group_column=False, **options).split


def test_patient_is_detected_in_instance_table_with_one_blank_cell():
    patients, y = make_patients(sizes=(3, 4))
    frame = pd.DataFrame({"bag": range(60), "label": y, "code": [f"M{patient:04}" for patient in patients]})
    frame = pd.concat([frame.assign(code=[None, *frame.code[1:]]), frame])
    with pytest.warns(DataWarning, match="column code repeats"):
        data = from_frame(frame.assign(u=np.random.default_rng(0).random(120)))
    assert pd.factorize(data.groups)[0].tolist() == patients.tolist()


@pytest.mark.parametrize("blank_count", [1, 2])
def test_numeric_mrn_with_blank_cell_is_group(blank_count):
    patients, y = make_patients(sizes=(3, 4))
    frame = pd.DataFrame({"bag": range(60), "label": y, "mrn": 7919.0 * patients % 9000 + 1000})
    frame = pd.concat([frame, frame], ignore_index=True).assign(u=np.random.default_rng(0).random(120))
    frame.loc[[0, 60][:blank_count], "mrn"] = np.nan
    data = from_frame(frame)
    assert data.feature_names == ["u"] and pd.factorize(data.groups[3:])[0].tolist() == (patients[3:] - 1).tolist()
    assert (data.groups[0] == data.groups[1]) == (blank_count == 1)


@pytest.mark.parametrize("form", ["img{n}_patient{p}", "slide{k}_pt{p}", "{n}_P{p:02}", "{name}_{k}"])
def test_patients_with_differing_labels_are_detected_in_bag_ids(form):
    ids = [form.format(n=n, p=n // 3, k=n % 3, name=3 * chr(97 + n // 3)) for n in range(60)]
    with pytest.warns(DataWarning, match="20 values for 60 bags"):
        read_study(ids, np.arange(60) % 2)


@pytest.mark.parametrize("prefix", ["", "img_"])
def test_dates_in_bag_ids_are_not_patients(prefix):
    ids = [f"{prefix}{date:%Y-%m-%d}" for date in pd.date_range("2020-01-01", periods=30, freq="9D")]
    assert read_study(ids, np.arange(30) // 15).groups is None


def test_score_that_covers_its_range_is_not_patient_number():
    columns = {"score": np.random.default_rng(0).integers(20, size=120)}
    assert read_study(make_bag_ids(120), np.arange(120) % 2, columns=columns).groups is None


def test_unknown_declared_patients_are_separate_groups():
    data = read_study(make_bag_ids(4), [0, 0, 1, 1], columns={"patient": ["NA", "a", "NA", "a"]})
    assert data.groups.tolist() == ["s0", "a", "s2", "a"]


def test_patients_are_detected_in_constructed_dataset():
    ids = [f"TCGA-AB-{1000 + index // 2}-DX{index % 2}" for index in range(12)]
    data = Dataset(np.random.default_rng(0).random((12, 2, 2)), np.arange(12) % 2, ids)
    grouped = group_related_bags(data)
    assert grouped.groups.tolist() == [text[:12] for text in ids] and "detect_groups=False" in grouped.notes[0]
    assert data.groups is None and not data.notes
    assert group_related_bags(Dataset(data.bags, data.labels, ids, detect_groups=False)).groups is None
    assert group_related_bags(read_study(ids, data.labels, group_column=False)).groups is None
