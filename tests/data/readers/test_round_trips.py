"""Properties of every format, and the published example files."""

import re
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mil.data.reading import from_frame, read
from mil.exceptions import DataError
from tests.data.file_samples import FILE_NAMES, TEXT_FORMATTERS, make_random_frame, write_sample


def assert_matches_frame(data, frame, rtol=0):
    parts = dict(list(frame.groupby("bag", sort=False)))
    assert data.bag_ids.tolist() == list(parts)
    assert data.y.tolist() == [part.label.iloc[0] for part in parts.values()]
    for bag, part in zip(data.bags, parts.values(), strict=True):
        np.testing.assert_allclose(bag, part.iloc[:, 2:].to_numpy(), rtol=rtol)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_read_returns_written_bags(name, tmp_path):
    for seed in range(5):
        frame = make_random_frame(seed)
        if seed % 2 and name != "weka.arff":
            frame = frame.sample(frac=1, random_state=seed)
        assert_matches_frame(
            read(write_sample(frame, tmp_path / name)), frame, rtol=1e-15 if name == "book.xlsx" else 0
        )


@pytest.mark.parametrize("name", TEXT_FORMATTERS)
def test_read_ignores_encoding_and_line_endings(name, tmp_path):
    frame = make_random_frame(0)
    for encoding, line_ending in [("utf-8-sig", "\r\n"), ("utf-16", "\r"), ("utf-16-le", " \n\n")]:
        (tmp_path / name).write_bytes(TEXT_FORMATTERS[name](frame).replace("\n", line_ending).encode(encoding))
        assert_matches_frame(read(tmp_path / name), frame)


@pytest.mark.filterwarnings("ignore::mil.exceptions.DataWarning")
@pytest.mark.parametrize("name", FILE_NAMES)
def test_corrupt_file_raises_data_error_or_gives_valid_bags(name, tmp_path):
    path = write_sample(make_random_frame(1), tmp_path / name)
    intact, rng, rejected_count = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(30):
        offset = int(rng.integers(len(intact)))
        noise = bytes(rng.choice(list(b"\"',;:\n\0\xff 9e@%-"), size=3).tolist())
        path.write_bytes(
            [intact[:offset], intact[:offset] + noise + intact[offset + 3 :], intact[:offset] + intact[offset + 25 :]][
                trial % 3
            ]
        )
        try:
            data = read(path)
        except DataError:
            rejected_count += 1
        else:
            assert np.isfinite(np.vstack(data.bags)).all()
    assert rejected_count >= 5


@pytest.mark.parametrize("name", ["musk1.data", "musk1_keel.dat", "musk1_relational.arff", "musk1norm.svm"])
def test_musk1_is_equal_in_every_format(name, mirror):
    data, other = read(mirror / "formats" / name), read(mirror / "formats" / "musk1_prtools.mat")
    actual, expected = np.vstack(data.bags), np.vstack(other.bags)
    assert (len(data.bags), data.y.sum(), other.y.sum(), actual.shape) == (92, 47, 47, (476, 166))
    if "norm" in name:
        np.testing.assert_allclose(actual, np.vstack(read(mirror / "formats/musk1norm_matlab.mat").bags))
    else:
        assert sorted(actual.tolist()) == sorted(expected.tolist())


def test_lamda_instance_labels_are_not_features(mirror):
    data = read(mirror / "formats" / "rec_sport_hockey.txt")
    assert np.vstack(data.bags).shape == (1982, 200)
    assert [labels.max() for labels in data.instance_labels] == data.y.tolist()
    assert data.source_rows[0][0] == 7


def test_from_frame_accepts_index_ids_and_list_features():
    frame = make_random_frame(2)
    assert_matches_frame(from_frame(frame.set_index(["bag", "label"])), frame)
    assert_matches_frame(from_frame(frame.rename_axis("position")), frame)
    assert_matches_frame(from_frame(frame[["bag", "label"]].assign(e=list(frame.iloc[:, 2:].to_numpy()))), frame)
    assert from_frame(frame.assign(label=frame.label == 1)).labels[:2].tolist() == [False, True]
    frame.loc[3, "f1"] = np.nan
    with pytest.raises(DataError, match=r"row 4, column 4 \(f1\): the value is missing"):
        from_frame(frame)


def test_read_excel_selects_data_sheet_and_keeps_row_numbers(tmp_path):
    frame, path = make_random_frame(3), tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["notes"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    assert_matches_frame(read(path), frame, rtol=1e-15)
    assert read(path, sheet=2).source_rows[0][0] == 4
    with pytest.raises(DataError, match="Its sheets are Notes, Data"):
        read(path, sheet="Other")


def test_read_excel_rejects_distant_cell(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(DataError, match="column 16,384"):
        read(tmp_path / "far.xlsx")


@pytest.mark.parametrize("name", FILE_NAMES)
def test_every_format_enforces_value_limit(name, tmp_path, monkeypatch):
    monkeypatch.setattr("mil.data.tables.limits.MAX_VALUES", 10)
    with pytest.raises(DataError, match="the limit is 10"):
        read(write_sample(make_random_frame(0), tmp_path / name))


def test_wide_andrews_file_stays_sparse(tmp_path):
    path = tmp_path / "a.svm"
    path.write_text("0:a:1 9000000:2\n1:b:-1 1:3\n2:a:1 2:4\n3:b:-1\n")
    data = read(path)
    assert sparse.issparse(data.bags[0])
    assert (data.bags[0][0, 8_999_999], data.bags[0][1, 1], data.source_rows[0].tolist()) == (2, 4, [1, 3])
    path.write_text("0:a:1 99999999999:2\n")
    with pytest.raises(DataError, match=r"line 1: .*limit"):
        read(path)


@pytest.mark.parametrize("name", TEXT_FORMATTERS)
def test_read_rejects_file_truncated_in_last_row(name, tmp_path):
    text = TEXT_FORMATTERS[name](make_random_frame(0)).rstrip()
    (tmp_path / name).write_text(text[:-30])
    with pytest.raises(DataError, match=rf"line {text.count(chr(10)) + 1}\b.*(truncated|cut off)"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("book.xlsx", "python_calamine", "excel"), ("table.parquet", "pyarrow", "parquet")],
)
def test_read_names_missing_extra(name, module, extra, tmp_path, monkeypatch):
    path = write_sample(make_random_frame(0), tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match=re.escape(f'pip install ".[{extra}]"')):
        read(path)


def test_matlab_file_requires_positive_label_like_other_formats(tmp_path):
    from scipy.io import savemat

    path, features = tmp_path / "a.mat", np.random.default_rng(0).normal(size=(6, 2))
    savemat(path, {"features": features, "bag_ids": [1, 1, 2, 2, 3, 3], "labels": [1, 1, 2, 2, 3, 3]})
    with pytest.raises(DataError, match=r"dataset\.positive_label"):
        read(path)
    assert read(path, positive_label=2).y.tolist() == [0, 1, 0]
