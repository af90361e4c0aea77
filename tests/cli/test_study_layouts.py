"""Studies by patient, with lists and patterns on the command line."""

import pandas as pd
import pytest

from tests.data.studies import PATIENTS, SLIDES, TABLE, save_arrays, save_slides

FILES = "dataset=file dataset.path=slides"
METHOD = "method=svrsvm method.C=3 method.gamma=1"


@pytest.fixture(autouse=True)
def study(milbench):
    save_slides()
    PATIENTS.to_csv("my patients.csv", index=False)
    TABLE.drop(columns="label").to_csv("slides.csv", index=False)


def test_patient_model_names_slides_and_warns_of_unmerged_files(milbench):
    tables = "'dataset.labels=[my patients.csv,slides.csv]'"
    code, out, _ = milbench(f"task=fit {FILES} {METHOD} {tables} dataset.bag_column=case_id model=m.mil")
    assert code == 0 and "12 files make 6 bags" in out
    predict = f"task=predict {FILES} model=m.mil output=p.csv"
    code, _, err = milbench(f"{predict} dataset.labels=slides.csv")
    assert code == 0 and "bag_column" not in err
    assert pd.read_csv("p.csv").bag.tolist() == PATIENTS.case_id.tolist()
    assert pd.read_csv("p_instances.csv").slide[::4].tolist() == SLIDES

    save_arrays("slides/P0-A.npy", features=TABLE.label.to_numpy()[:0])
    code, _, err = milbench(f"{predict} dataset.skip_unreadable=true")
    assert code == 0 and "made with dataset.bag_column=case_id, and these are not" in err
    assert "cannot be read (1): P0-A" in err and pd.read_csv("p.csv").bag.tolist() == SLIDES[1:]


def test_split_glob_gives_one_result(milbench):
    for k in range(3):
        PATIENTS.case_id[2 * k : 2 * k + 2].to_csv(f"splits_{k}.csv", index=False)
    options = r"""'dataset.labels=my patients.csv' "dataset.group_pattern='^P\d{1,2}'" 'dataset.split_file=splits_*'"""
    code, out, _ = milbench(f"{FILES} {METHOD} {options}")
    assert code == 0 and "the 3 given splits (on average 8 train, 4 test)" in out


def test_small_class_error_suggests_keep_labels(milbench):
    TABLE.assign(label=["IDC", "IDC", "ILC", "ILC"] * 2 + ["IDC", "IDC", "rare", "rare"]).to_csv("labels.csv")
    line = f"{FILES} {METHOD} dataset.labels=labels.csv"
    code, _, err = milbench(line)
    assert code == 1 and "'rare' has 1" in err and "'dataset.keep_labels=[IDC,ILC]'" in err
    code, out, _ = milbench(f"{line} 'dataset.keep_labels=[IDC,ILC]'")
    assert code == 0 and "Left out for their label: 2 bags, rare (2)." in out
