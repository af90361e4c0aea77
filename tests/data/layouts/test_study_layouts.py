"""Directory layouts of feature extraction tools, their label tables, and bags merged by patient."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mil.bags import Bags
from mil.data import read
from mil.exceptions import DataError, DataWarning, InputError
from tests.data.studies import (
    BAGS,
    COORDS,
    PATIENTS,
    SLIDES,
    TABLE,
    Y,
    read_with_warnings,
    save_arrays,
    save_slides,
    write_text,
)

pytestmark = pytest.mark.filterwarnings("error::mil.exceptions.DataWarning")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_slides(data):
    assert data.y.tolist() == Y
    np.testing.assert_array_equal(list(data.bags), list(BAGS.values()))


LAYOUTS = {
    "Trident": ("20x_256px/features_uni_v1/{slide}.h5", "20x_256px/patches/{slide}_patches.h5"),
    "Slideflow": ("{slide}.npy", "{slide}.index.npz"),
    "TIAToolbox": ("{slide}.npy", "{slide}.position.npy"),
    "CLAM": ("pt_files/{slide}.npy", "patches/{slide}.h5"),
    "torchmil": ("patches_512/features/features_resnet50/{slide}.npy", "patches_512/coords/{slide}.npy"),
    "named after the encoder": ("patches_512/resnet50/{slide}.npy", "patches_512/coords/{slide}.npy"),
    "one directory per slide": ("{slide}/features.npy", "{slide}/coords.npy"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_features_and_coordinates_are_joined_by_name(layout):
    features, coords = LAYOUTS[layout]
    save_slides(f"job/{features}")
    for slide in SLIDES:
        save_arrays(f"job/{coords}".format(slide=slide), coords=COORDS[slide])
    write_text("job/_logs_segmentation.txt", "done")
    data = read("job", labels=TABLE.assign(slide_id=TABLE.slide_id + ".svs"))
    assert_slides(data)
    np.testing.assert_array_equal(data.coords, list(COORDS.values()))
    assert read("job", require_labels=False).bag_ids.tolist() == SLIDES


@pytest.mark.parametrize("path", ["job", "job/features", "job/features/features_b", "job/features/features_b/*.npy"])
def test_parallel_directories_supply_bag_and_instance_labels(path):
    save_slides("job/features/features_b/{slide}.npy")
    Path("job/coords").mkdir()
    for slide, label in zip(SLIDES, Y, strict=True):
        save_arrays(f"job/labels/{slide}.npy", label=np.array([label]))
        save_arrays(f"job/patch_labels/{slide}.npy", instance_labels=np.array([0, label, 0, 0]))
        pd.DataFrame(COORDS[slide], columns=["x", "y"]).to_csv(f"job/coords/{slide}.csv")
    data = read(path, group_column=False)
    assert_slides(data)
    assert [instance_labels[1] for instance_labels in data.instance_labels] == Y
    np.testing.assert_array_equal(data.coords, list(COORDS.values()))


def test_mismatched_sibling_directory_is_ignored_with_warning_in_notes():
    save_slides("job/features/{slide}.npy")
    save_slides("job/patches/{slide}.npy")
    save_arrays("job/patches/P0-A.npy", pixels=np.zeros((4, 8, 8, 3)))
    data, messages = read_with_warnings("job/features", labels=TABLE)
    assert data.coords is None and "do not fit the features" in messages[0]
    assert all(message.removeprefix("job/features: ") in data.notes for message in messages)


def test_zarr_stores_are_bag_files():
    zarr = pytest.importorskip("zarr")
    for slide in SLIDES[1:3]:
        zarr.save_group(f"slides/{slide}.zarr", features=BAGS[slide], coordinates=np.tile(COORDS[slide], 2))
    for path in ("slides", "slides/*.zarr"):
        data = read(path, labels=TABLE[1:3])
        np.testing.assert_array_equal([data.bags[1], data.bags[0]], [BAGS["P1-A"], BAGS["P0-B"]])
        np.testing.assert_array_equal(data.coords[1], COORDS["P1-A"])


@pytest.mark.parametrize("path", ["study", "study/train_feats.npy"])
def test_parallel_arrays_error_gives_working_conversion(path):
    arrays = {
        "feats": np.vstack(list(BAGS.values())),
        "slide_index": np.arange(48) // 4,
        "slide_label": np.repeat(Y, 4),
    }
    for name, values in arrays.items():
        save_arrays(f"study/train_{name}.npy", values=values)
    with pytest.raises(DataError, match="parallel arrays") as caught:
        read(path)
    exec(re.search(r"np\.savez\(.*\)", str(caught.value))[0])
    assert_slides(read("bags.npz"))


def test_two_encoders_require_choice():
    save_slides("job/20x/features_uni/{slide}.h5")
    save_slides("job/20x/features_conch/{slide}.h5")
    with pytest.raises(
        DataError, match=r"magnifications.*Choose one directory, as in dataset\.path=job.20x.features_conch\.$"
    ):
        read("job", labels=TABLE)
    assert_slides(read("job/*/features_uni", labels=TABLE))


def test_directory_names_are_labels():
    save_slides("slides/{kind}/{slide}.npy")
    data = read("slides", group_column=False)
    assert_slides(data)
    assert data.positive_label == "1-tumor"


@pytest.mark.parametrize("suffix", [".npy", ".h5"])
def test_vector_is_single_instance_bag(suffix):
    for slide in SLIDES:
        save_arrays(f"slides/{slide}{suffix}", features=BAGS[slide][0])
    assert {bag.shape for bag in read("slides", labels=TABLE).bags} == {(1, 3)}


def test_hdf5_with_user_block_is_read():
    with pytest.importorskip("h5py").File("bags.jld2", "w", userblock_size=512) as file:
        file.update({"X": np.concatenate(list(BAGS.values())), "bag_sizes": [4] * 12, "y": Y})
    assert read("bags.jld2").y.tolist() == Y


BY_PATIENT = {
    "one table": ("{slide}", {"labels": TABLE, "bag_column": "case_id"}),
    "two tables": ("{slide}", {"labels": [PATIENTS, TABLE.drop(columns="label")], "bag_column": "case_id"}),
    "a pattern": ("{slide}", {"labels": PATIENTS, "group_pattern": r"^P\d", "bag_column": "case_id"}),
    "directories": ("{patient}/{letter}", {"labels": PATIENTS, "bag_column": "folder"}),
}


@pytest.mark.parametrize("case", BY_PATIENT)
def test_slides_are_merged_by_patient(case):
    name, options = BY_PATIENT[case]
    save_slides(f"slides/{name}.npy")
    data = read("slides", **options)
    assert (data.bag_ids.tolist(), data.y.tolist()) == (PATIENTS.case_id.tolist(), PATIENTS.label.tolist())
    np.testing.assert_array_equal(data.bags[1], np.vstack([BAGS["P1-A"], BAGS["P1-B"]]))
    assert [slide[-1] for slide in data.instance_columns["slide"][1]] == list("AAAABBBB")
    assert data.source_rows[1].tolist() == [1, 2, 3, 4] * 2


def test_merged_slides_must_share_label():
    save_slides()
    with pytest.raises(DataError, match="'P0' is to be one bag, but P0-B has the label '0' and P0-A has '1'"):
        read("slides", labels=TABLE.assign(label=[1, *Y[1:]]), bag_column="case_id")


ID_LIST_TABLE = PATIENTS.assign(files=[f"x/{patient}-A.npy;x/{patient}-B.npy" for patient in PATIENTS.case_id])
TABLES = {
    "patients and slides": ([PATIENTS, TABLE.drop(columns="label")], {}),
    "patients and a pattern": ([PATIENTS], {"group_pattern": r"^(P\d)-"}),
    "ids with a directory": ([TABLE.assign(slide_id="feats/" + TABLE.slide_id)], {}),
    "several slides in a cell": ([ID_LIST_TABLE], {}),
    "full-width digits": ([TABLE.assign(label=["\uff10", *Y[1:]])], {"positive_label": 1}),
}


@pytest.mark.parametrize("case", TABLES)
def test_slides_inherit_patient_label(case):
    frames, options = TABLES[case]
    save_slides()
    paths = [write_text(f"table{k}.csv", frame.to_csv(index=False)) for k, frame in enumerate(frames)]
    data = read("slides", labels=paths, **options)
    assert_slides(data)
    assert data.groups.tolist() == TABLE.case_id.tolist() and len(data.classes) == 2


def test_formula_error_is_missing_label():
    save_slides()
    data, (message,) = read_with_warnings(labels=TABLE.assign(label=["#REF!", "#REF!", *Y[2:]]))
    assert data.y.tolist() == Y[2:] and "without a label" in message


def test_placeholder_label_is_missing_not_negative():
    save_slides()
    table = TABLE.assign(label=["Not Performed"] * 2 + [["Negative", "Positive"][label] for label in Y[2:]])
    with pytest.warns(DataWarning, match=r"Bags without a label.* \(2 of 12\): P0-A, P0-B"):
        assert read("slides", labels=table, positive_label="Positive").y.tolist() == Y[2:]
    data = read("slides", labels=table, keep_labels=["positive", "negative"])
    assert (data.bag_ids.tolist(), data.y.tolist()) == (SLIDES[2:], Y[2:])
    with pytest.raises(DataError, match=r"no label is 'Negatve'.*keep_labels"):
        read("slides", labels=table, keep_labels=["Positive", "Negatve"])


INAPPLICABLE_OPTIONS = {
    **dict.fromkeys(["bag_column", "label_column", "group_column", "split_column", "instance_id_column"], "nonsense"),
    **dict.fromkeys(["instance_label_column", "ignore_columns", "keep_columns", "labels_bag_column"], "nonsense"),
    **dict.fromkeys(["variable", "label_variable", "sheet", "labels_sheet", "group_pattern"], "nonsense"),
    "coordinate_columns": ["x", "y"],
    "separator": "tab",
    "encoding": "cp1252",
    "one_bag": True,
}


@pytest.mark.parametrize("option", INAPPLICABLE_OPTIONS)
def test_inapplicable_option_is_rejected(option):
    save_slides()
    with pytest.raises(DataError, match=f"dataset.{option}"):
        read("slides", labels=TABLE, **{option: INAPPLICABLE_OPTIONS[option]})


@pytest.mark.parametrize("options", [{"separator": "tab"}, {"header": True}, {"variable": ["features", "other"]}])
def test_option_that_reaches_no_file_is_rejected(options):
    save_slides("slides/{slide}.npz")
    with pytest.raises(DataError, match=f"dataset.{next(iter(options))} does not apply"):
        read("slides", labels=TABLE, split_file=write_text("test.txt", "P0\nP1\n"), **options)


@pytest.mark.parametrize("path", ["slides", "slides/P0-A.csv"])
def test_transpose_is_rejected_for_tables(path):
    for slide in SLIDES:
        write_text(f"slides/{slide}.csv", pd.DataFrame(BAGS[slide], columns=list("abc")).to_csv())
    with pytest.raises(DataError, match=r"dataset\.transpose .* arrays only"):
        read(path, labels=TABLE, transpose=True)


def test_table_without_labels_excludes_bags_that_it_does_not_list():
    save_slides()
    data, (message,) = read_with_warnings(labels=TABLE[1:].drop(columns="label"), require_labels=False)
    assert len(data.bags) == 12 and "(1 of 12): P0-A" in message
    data = read("slides", labels=TABLE[1:].drop(columns="label"), require_labels=False, skip_unlabelled=True)
    assert data.bag_ids.tolist() == SLIDES[1:]


def test_merged_slides_must_share_part():
    save_slides()
    options = {"bag_column": "case_id", "split_column": "part"}
    parts = ["train"] * 8 + ["test"] * 4
    assert read("slides", labels=TABLE.assign(part=parts), **options).split.tolist() == parts[::2]
    assert read("slides", labels=TABLE.assign(part=np.arange(12) // 4), **options).split.tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(DataError, match="the split separates P0-A, P0-B"):
        read("slides", labels=TABLE.assign(part=["test", *parts[1:]]), **options)


def test_differing_feature_names_are_listed():
    for slide in SLIDES:
        write_text(f"slides/{slide}.csv", pd.DataFrame(BAGS[slide], columns=list("abc")).to_csv())
    write_text("slides/P5-B.csv", pd.DataFrame(BAGS["P5-B"], columns=list("abd")).to_csv())
    with pytest.raises(DataError, match=r"P5-B\.csv: its features differ from those of .*P0-A\.csv in c, d"):
        read("slides", labels=TABLE)


def test_tables_are_joined_on_case_sensitive_key():
    save_slides()
    smiles = dict(zip(PATIENTS.case_id, ["c1ccccc1", "C1CCCCC1", "CC(=O)O", "CCO", "C#N", "CCl"], strict=True))
    tables = [PATIENTS.replace(smiles), TABLE.drop(columns="label").replace(smiles)]
    assert_slides(data := read("slides", labels=tables))
    assert len(set(data.groups)) == 6


def test_skip_unreadable_excludes_and_lists_files():
    save_slides()
    save_arrays("slides/P0-A.npy", features=np.empty((0, 3)))
    save_arrays("slides/P1-A.npy", features=np.full((2, 3), np.nan))
    Path("slides/P2-A.npy").write_bytes(Path("slides/P2-A.npy").read_bytes()[:-9])
    with pytest.raises(DataError, match="skip_unreadable=true"):
        read("slides", labels=TABLE)
    data, (message,) = read_with_warnings(labels=TABLE, skip_unreadable=True)
    assert list(data.unreadable) == ["P0-A", "P1-A", "P2-A"] and "P0-A, P1-A, P2-A" in message
    assert data.y.tolist() == [label for slide, label in zip(SLIDES, Y, strict=True) if slide not in data.unreadable]


def test_large_directory_stays_on_disk_with_same_bags(monkeypatch):
    save_slides("slides/{slide}.h5")
    options = {"labels": TABLE, "bag_column": "case_id", "ignore_columns": [2]}
    loaded = read("slides", **options)
    monkeypatch.setattr("mil.bags.storage.LARGE_VALUES", 50)
    opened = read("slides", **options)
    assert isinstance(opened.bags, Bags) and not isinstance(loaded.bags, Bags)
    np.testing.assert_array_equal(list(opened.bags), list(loaded.bags))
    assert opened.checksum() == loaded.checksum()


def test_memory_limit_is_checked_before_allocation():
    with pytest.importorskip("h5py").File("bags.h5", "w") as file:
        file.create_dataset("X", (400_000, 100), "f4", compression="gzip")
        file.update({"bag_sizes": [100_000] * 4, "y": [0, 1, 0, 1]})
    tracemalloc.start()
    with pytest.raises(InputError, match="memory"):
        read("bags.h5", memory_gb=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
