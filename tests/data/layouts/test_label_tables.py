"""Labels from a separate table, from several classes, and from a number."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from mil.data import from_frame, read
from mil.exceptions import DataError, DataWarning

pytestmark = pytest.mark.filterwarnings("error::mil.exceptions.DataWarning")

IDS = ["a.1", "b", "007", "d"]
ROWS = pd.DataFrame({"bag": np.repeat(IDS, 2), **dict(zip("uv", np.random.default_rng(0).random((2, 8)), strict=True))})
CLEAN = "slide_id,label\nd,normal\n007,tumor\nb,normal\na.1,tumor\n"


@pytest.fixture
def read_with_labels(tmp_path):
    def read_with_labels(text, **options):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        ROWS.to_csv(tmp_path / "bags.csv", index=False)
        return read(tmp_path / "bags.csv", labels=tmp_path / "labels.csv", **options)

    return read_with_labels


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.partition("\n")[2],
        "\ufeffOur cohort\n\n" + CLEAN.replace(",", " ; ").replace("\n", "\r\n"),
        "path,finding\nC:\\x\\d.svs,normal\n007.h5,tumor\nx/b.ome.tiff,normal\na.1_features.pt,tumor\n",
        ",age,label,scan\n0,7,normal,d\n1,61,tumor,007\n2,50,Normal,b\n3,48,tumor,a.1\n",
        CLEAN + "b,normal\n",
    ],
    ids=["clean", "no header", "spreadsheet export", "file names", "more columns", "duplicate row"],
)
def test_labels_are_joined_by_id(text, read_with_labels):
    data = read_with_labels(text)
    assert (data.bag_ids.tolist(), data.y.tolist(), data.feature_names) == (IDS, [1, 0, 1, 0], ["u", "v"])


def test_unmatched_ids_are_listed(read_with_labels):
    text = CLEAN.replace("d,normal", "e,normal\nf,tumor")
    with pytest.warns(DataWarning) as caught:
        data = read_with_labels(text)
    assert [str(w.message).split("): ")[1] for w in caught] == ["e, f.", "d. They are left out."]
    assert (data.bag_ids.tolist(), data.source_rows[2].tolist()) == (IDS[:3], [6, 7])
    without_d = CLEAN.replace("d,normal", "d,NA")
    with pytest.raises(DataError, match=r"\(1 of 4\): d\. Add their labels"):
        read_with_labels(without_d, skip_unlabelled=False)
    with pytest.warns(DataWarning, match="no label is used"):
        assert len(read_with_labels(without_d, require_labels=False).bags) == 4


def test_ids_match_without_leading_zeros(read_with_labels):
    with pytest.warns(DataWarning, match="7 = 007"):
        assert read_with_labels(CLEAN.replace("007", "7")).y.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "b,tumor\n", r"labels\.csv, line 6, .*'tumor' here and 'normal' in line 4"),
        ("slide_id,label\nx,0\ny,1\n", r"labels\.csv: none of its ids names a bag.* x, y; the bags are a\.1"),
        ("slide_id,er,pr\nb,0,1\nd,1,1\n", r"labels\.csv: cannot infer which column holds the label.*er, pr"),
        ("slide_id,label\n", r"labels\.csv: has no data rows"),
        ("b\nd\n", r"labels\.csv.* (no label table|separator)"),
    ],
)
def test_invalid_table_error_names_file(text, message, read_with_labels):
    with pytest.raises(DataError, match=message):
        read_with_labels(text)


def test_label_table_supplies_groups_and_split(tmp_path):
    table = pd.DataFrame(
        {"case_id": list("ppqr"), "slide_id": IDS, "label": [1, 0, 1, 0], "set": ["Train", "test"] * 2}
    )
    table[::-1].to_excel(tmp_path / "labels.xlsx", index=False)
    savemat(tmp_path / "bags.mat", {"features": ROWS[["u", "v"]].to_numpy(), "bag_ids": list(ROWS.bag)})
    for data in (
        from_frame(ROWS, labels=table[::-1], split_column="set"),
        read(tmp_path / "bags.mat", labels=tmp_path / "labels.xlsx", split_column="set"),
    ):
        assert (data.groups.tolist(), data.split.tolist()) == (list("ppqr"), ["train", "test"] * 2)


@pytest.mark.parametrize("positive", [["severe", "Mild"], "[mild,severe]", "mild, severe"])
def test_positive_label_accepts_several_labels(positive):
    graded = ROWS.assign(label=np.repeat(["mild", "none", "severe", "unsure"], 2))
    data = from_frame(graded, positive_label=positive)
    assert (data.y.tolist(), data.positive_label) == ([1, 0, 1, 0], "mild or severe")
    with pytest.raises(DataError, match="no label is 'sever'"):
        from_frame(graded, positive_label=["mild", "sever"])


def test_label_threshold_binarizes_and_removes_column(read_with_labels):
    measured = ROWS.assign(pic50=np.repeat([6.0, 5.99, 8.5, -1.0], 2))
    data = from_frame(measured, label_column="pic50", label_threshold=6)
    assert (data.y.tolist(), data.feature_names, data.classes) == ([1, 0, 1, 0], ["u", "v"], ["< 6", ">= 6"])
    assert (
        from_frame(measured, label_column="pic50", label_threshold=6, positive_label="below").y.tolist() == [0, 1] * 2
    )
    assert read_with_labels("bag;pic50\nd;1,5\n007;6,25\nb;5\na.1;7\n", label_threshold=6).y.tolist() == [1, 0, 1, 0]
    with pytest.raises(DataError, match=r"ranges from -1 to 8\.5"):
        from_frame(measured, label_column="pic50", label_threshold=9)
    with pytest.raises(DataError, match=r"line 2, .*the label is '>10'"):
        read_with_labels("bag,pic50\nd,>10\n007,6\nb,5\na.1,7\n", label_threshold=6)
    with pytest.warns(DataWarning, match="classes already"):
        read_with_labels("bag,label\nd,0\n007,1\nb,0\na.1,1\n", label_threshold=6, require_labels=False)
