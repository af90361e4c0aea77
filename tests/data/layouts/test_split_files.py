"""Predefined splits in the formats in which they are published."""

import json

import pandas as pd
import pytest

from mil.data import read
from mil.exceptions import DataError
from tests.data.studies import SLIDES, TABLE, read_with_warnings, save_slides, write_text

pytestmark = pytest.mark.filterwarnings("error::mil.exceptions.DataWarning")

THREE_PARTS = ["train"] * 6 + ["validation"] * 2 + ["test"] * 4
TWO_PARTS = ["train"] * 8 + ["test"] * 4
LISTS = {"train": SLIDES[:6], "val": SLIDES[6:8], "test": SLIDES[8:]}
WIDE = pd.DataFrame({part: pd.Series(ids) for part, ids in LISTS.items()})
INDICATORS = pd.DataFrame({part: [slide in ids for slide in SLIDES] for part, ids in LISTS.items()}, index=SLIDES)
ONE_HOT = pd.get_dummies([0] * 4 + [1] * 4 + [2] * 4, prefix="fold", dtype=int)
ONE_HOT_SPLITS = [TWO_PARTS[::-1], ["train"] * 4 + ["test"] * 4 + ["train"] * 4, TWO_PARTS]
LONG = pd.DataFrame({"slide": SLIDES, "part": THREE_PARTS})


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_slides()


def read_split(text, name="split.csv"):
    return read("slides", labels=TABLE, split_file=write_text(name, text)).split.T.tolist()


FORMATS = {
    "one column per part": (WIDE.to_csv(), THREE_PARTS),
    "with labels between": (WIDE.assign(train_label=1, test_label=0).sort_index(axis=1).to_csv(), THREE_PARTS),
    "the index last": (WIDE.assign(**{"": range(6)}).to_csv(index=False), THREE_PARTS),
    "a failed formula in the index": (WIDE.to_csv().replace("\n0,", "\n#REF!,"), THREE_PARTS),
    "from a spreadsheet": ("\ufeffOur split\n\n" + WIDE.to_csv(sep=";").title().replace("\n", "\r\n"), THREE_PARTS),
    "true and false": (INDICATORS.to_csv(), THREE_PARTS),
    "one row per bag": (LONG.to_csv(index=False), THREE_PARTS),
    "no header": (LONG.to_csv(index=False, header=False, sep=" "), THREE_PARTS),
    "patients": ("train,val,test\nP0,P3,P4\nP1,,P5\nP2,,\n", THREE_PARTS),
    "test ids alone": ("\n".join(f"{slide}.svs" for slide in SLIDES[8:]), TWO_PARTS),
    "one column that marks training": (TABLE.assign(train=[1] * 8 + [0] * 4).to_csv(), TWO_PARTS),
    "one column that marks the test": (INDICATORS[["test"]].add_prefix("is_").to_csv(), TWO_PARTS),
    "one column per fold": ("fold_0,fold_1,fold_2\nP0,P2,P4\nP1,P3,P5\n", [0] * 4 + [1] * 4 + [2] * 4),
    "test repeats validation": (WIDE.assign(test=WIDE.val).to_csv(), ["train"] * 6 + ["test"] * 2),
    "boolean test repeats validation": (INDICATORS.assign(val=INDICATORS.test).to_csv(), ["train"] * 6 + ["test"] * 4),
    "no test part": (WIDE[["train", "val"]].to_csv(), THREE_PARTS[:8]),
    "one-hot folds": (ONE_HOT.set_axis(SLIDES).to_csv(), ONE_HOT_SPLITS),
    "numbered parts": (
        "train_0,test_0,train_1,test_1\nP0,P4,P2,P0\nP1,P5,P3,P1\nP2,,P4,\nP3,,P5,\n",
        [TWO_PARTS, TWO_PARTS[::-1]],
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_split_formats_give_expected_split(name):
    text, expected = FORMATS[name]
    assert read_split(text) == expected


def test_json_holds_one_or_several_splits():
    assert read_split(json.dumps(LISTS | {"seed": 1}), "split.json") == THREE_PARTS
    assert read_split(json.dumps(dict(zip(SLIDES, THREE_PARTS, strict=True))), "split.json") == THREE_PARTS
    repeats = [{"train": SLIDES[:8], "test": SLIDES[8:]}, {"train": SLIDES[4:], "test": SLIDES[:4]}]
    assert read_split(json.dumps(repeats), "split.json") == [TWO_PARTS, TWO_PARTS[::-1]]
    with pytest.raises(DataError, match="is not valid JSON"):
        read_split(json.dumps(LISTS)[:-5], "split.json")


def test_workbook_with_one_sheet_per_part():
    with pd.ExcelWriter("split.xlsx") as book:
        pd.DataFrame({"About": ["Made in May"]}).to_excel(book, sheet_name="Read me")
        TABLE[:8].to_excel(book, sheet_name="Train", index=False)
        TABLE[8:].to_excel(book, sheet_name="Test", index=False)
    assert read("slides", labels=TABLE, split_file="split.xlsx").split.tolist() == TWO_PARTS


def test_one_file_per_part_forms_split():
    for fold, slides in enumerate([SLIDES, SLIDES[::-1]]):
        write_text(f"fold{fold}/train.txt", "\n".join(slides[:8]))
        write_text(f"fold{fold}/test.txt", "\n".join(f"{slide} 1" for slide in slides[8:]))
    assert read("slides", labels=TABLE, split_file="fold0").split.tolist() == TWO_PARTS
    assert read("slides", labels=TABLE, split_file="fold*/*.txt").split.T.tolist() == [TWO_PARTS, TWO_PARTS[::-1]]


def test_part_tables_supply_labels_and_split():
    TABLE[:8].to_csv("train.csv")
    TABLE[8:].iloc[:, ::-1].to_csv("test.csv")
    data = read("slides", labels="t*.csv", split_file="t*.csv")
    assert (data.y.tolist(), data.split.tolist()) == (TABLE.label.tolist(), TWO_PARTS)
    TABLE[7:].assign(label=0).to_csv("test.csv")
    with pytest.raises(DataError, match=r"line 9 of train\.csv.*'P3-B' has the label '1' here and '0' in line 2 of"):
        read("slides", labels="t*.csv")


def test_side_by_side_parts_supply_labels():
    labels = TABLE.set_index("slide_id").label
    wide = pd.concat([WIDE.add_suffix("_slide_path"), WIDE.map(labels.get).add_suffix("_label")], axis=1)
    data = read("slides", labels=write_text("wide.csv", wide.to_csv()), split_file="wide.csv", group_column=False)
    assert (data.y.tolist(), data.split.tolist()) == (labels.tolist(), THREE_PARTS)


def test_glob_deduplicates_splits():
    write_text("splits_0.csv", WIDE.to_csv())
    write_text("splits_0_bool.csv", INDICATORS.to_csv())
    write_text("splits_0_descriptor.csv", ",train,val,test\nnormal,4,0,2\n")
    write_text("splits_1.csv", WIDE.rename(columns={"train": "test", "test": "train"}).to_csv())
    split = read("slides", labels=TABLE, split_file="splits_*.csv").split
    assert split.T.tolist() == [THREE_PARTS, ["test"] * 6 + ["validation"] * 2 + ["train"] * 4]


def test_unlisted_bags_are_excluded_and_named():
    data = read("slides", labels=TABLE, split_file=WIDE[["train", "test"]])
    assert data.bag_ids.tolist() == SLIDES[:6] + SLIDES[8:]
    assert "Bags that the split does not list (2 of 12): P3-A, P3-B. They are left out." in data.notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train,test\nP0-A,P0-A\nP1-A,P2-A\n", "'P0-A' is in test here and in train"),
        ("train,val,test\nP0,P3,P3\nP1,,P4\n", "'P3' is in test here and in validation"),
        (INDICATORS.assign(train=True).to_csv(), "line 8.*the split is 'train and validation'"),
        ("train,test\n0,2\n1,3\n", "none of its ids names a bag. It lists 0, 1, 2, 3"),
        ("discovery,external\nP0,P4\nP1,P5\n", r"which parts are listed in column 1 \(discovery\), column 2"),
        (LONG[:10].replace("test", "tset").to_csv(index=False), "line 10.*the split is 'tset'"),
        (TABLE.to_csv(index=False), "lists every bag, and no column says"),
        (LONG.assign(slide="").to_csv(index=False), r"column 1 \(slide\) holds nothing"),
    ],
)
def test_invalid_split_file_error_names_cause(text, message):
    with pytest.raises(DataError, match=message):
        read_split(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.rename(columns={"val": "external"}).to_csv(), r"Not used, since it is not called .*(external)"),
        (LONG.replace("validation", "").to_csv(), "No part or fold is given for P3-A, P3-B"),
        (TABLE[8:].to_csv(index=False), "names no part, so the bags that it lists are taken as the test"),
        (WIDE.to_csv().replace("P5-B", "P9-B"), r"without a bag \(1\): P9-B"),
    ],
)
def test_suspicious_split_file_warns(text, message):
    with pytest.warns(match=message):
        read_split(text)


def test_several_split_columns_give_several_splits():
    table = TABLE.assign(fold_0=TWO_PARTS, fold_1=TWO_PARTS[::-1])
    assert read("slides", labels=table, split_column=["fold_0", "fold_1"]).split.T.tolist() == [
        TWO_PARTS,
        TWO_PARTS[::-1],
    ]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (ONE_HOT, ONE_HOT_SPLITS),
        (ONE_HOT == 0, ONE_HOT_SPLITS),
        (ONE_HOT.where(ONE_HOT == 1), ONE_HOT_SPLITS),
        (ONE_HOT[["fold_2"]], TWO_PARTS),
        (ONE_HOT[["fold_2"]].set_axis(["fold"], axis=1), [0] * 8 + [1] * 4),
        (1 - ONE_HOT[["fold_2"]].set_axis(["train"], axis=1), TWO_PARTS),
        (INDICATORS.reset_index(drop=True), THREE_PARTS),
    ],
    ids=["one-hot", "true marks train", "one or blank", "one fold", "fold numbers", "train", "one column per part"],
)
def test_indicator_split_columns_are_converted_to_parts(columns, expected):
    assert read("slides", labels=TABLE.join(columns), split_column=list(columns)).split.T.tolist() == expected


def test_blank_split_cell_excludes_only_its_bag():
    options = {"labels": TABLE.assign(split=["", *TWO_PARTS[1:]]), "split_column": "split"}
    data, (message,) = read_with_warnings(**options)
    assert data.split.tolist() == TWO_PARTS[1:] and "(1 of 12): P0-A. They are left out" in message
    data, (message,) = read_with_warnings(**options, require_labels=False)
    assert data.split.tolist() == ["", *TWO_PARTS[1:]] and "belong to no part" in message


def test_blank_in_one_hot_column_is_reported():
    table = ONE_HOT.astype(object).assign(slide=SLIDES)
    table.loc[0, "fold_1"] = None
    data = read("slides", labels=TABLE, split_file=table)
    assert f"Left out of the splits that omit them: {SLIDES[0]}." in data.notes
