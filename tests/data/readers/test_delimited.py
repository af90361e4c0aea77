"""Delimited text: encodings, separators, headers, number formats and error locations."""

import re

import numpy as np
import pytest

from mil.data import read
from mil.data.readers.delimited import read_delimited, sniff_separator
from mil.data.source import Source
from mil.exceptions import DataError, DataWarning
from tests.data.tables.samples import BAG, BAG_COUNT, CLEAN_BAGS, CLEAN_CSV, make_frame, read_text

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "text",
    [
        "Screening results, 2024\n\nRows,4\n" + CLEAN_CSV,
        "sep=;\n" + CLEAN_CSV.replace(",", ";").replace(".", ",").replace("2000", "2.000"),
        "sep=§\n" + CLEAN_CSV.replace(",", "§"),
        CLEAN_CSV.replace("2000", '"2,000"').replace("-", "\u2212"),
        CLEAN_CSV.replace("bag,label", "# Bag ID , CLASS").replace("\nb,", "\n,,,\n b ,"),
        CLEAN_CSV.replace("v\n", "v\n,,(kg),(m)\n") + "Total,,7.25,8011\n",
        CLEAN_CSV.replace("\n", ",\n"),
        CLEAN_CSV.replace(",", "  "),
        CLEAN_CSV.replace("7\n", '7\n# a "comment\nbag,label,u,v\n'),
        "bag label u v\n1 é 1 1.5 2000\n2 b 0 -2.25 7\n3 é 1 3 4\n4 b 0 5 6000\n",
        "Unnamed: 0,bag,label,u,v\n0,é,1,1.5,2000\n1,b,0.0,-2.25,7\n2,é,1.0,3,4\n3,b,0,5,6000\n",
    ],
)
def test_formatting_variants_give_same_bags(tmp_path, text):
    data = read_text(tmp_path, text)
    assert [bag.tolist() for bag in data.bags] == CLEAN_BAGS
    assert (data.bag_ids.tolist(), data.labels.tolist(), data.feature_names) == (["é", "b"], [1, 0], ["u", "v"])


def test_source_rows_and_notes_describe_file(tmp_path):
    data = read_text(tmp_path, "Title\n\n" + CLEAN_CSV, "cp1252")
    assert [rows.tolist() for rows in data.source_rows] == [[4, 6], [5, 7]]
    assert (data.name, data.bag_ids[0]) == ("bags", "é")
    for expected in ("Windows-1252", "Header: line 3", "label: column 2 (label)", "Positive label: 1"):
        assert expected in " ".join(data.notes)
    data = read_text(tmp_path, CLEAN_CSV.replace("é", '"two\nlines"'))
    assert [rows.tolist() for rows in data.source_rows] == [[2, 5], [4, 7]]


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Größe", "cp1252"), ("é", "cp1252"), ("é", "utf-8"), ("分子", "shift_jis"), ("样", "gbk"), ("проба", "cp1251")],
)
def test_non_western_code_page_requires_encoding(word, encoding, tmp_path):
    text = make_frame(bag=[f"{word}{bag}" for bag in BAG]).to_csv(index=False)
    is_detected = encoding in ("cp1252", "utf-8")
    assert read_text(tmp_path, text, encoding, encoding=None if is_detected else encoding).bag_ids[0] == f"{word}0"
    if not is_detected:
        with pytest.warns(DataWarning, match=r"dataset\.encoding"):
            assert len(read_text(tmp_path, text, encoding).bags) == BAG_COUNT


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("slide_id\ns1\ns2", " "),
        ("a,b,c\n1,2\n3,4,5,6\n7,8,9", ","),
        ("1,5;2,5\n3,5;4,5", ";"),
        ("Results, 2024\nbag;u\na;1,5\nb;2,5\nc;3,5", ";"),
        ("Results, 2024\nbag,tags,u\na,x;y,1\nb,y;z,2\nc,x;z,3", ","),
        ('"a, b" 1 2\n"c, d" 3 4', " "),
    ],
)
def test_sniff_separator(text, expected):
    assert sniff_separator(text.split("\n")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN_CSV.replace("-2.25", ""), "line 3, column 3 (u): the value is missing"),
        (CLEAN_CSV.replace("-2.25", "1_0"), "line 3, column 3 (u): '1_0' is not a finite number"),
        (CLEAN_CSV.replace(",7", ",inf"), "line 3, column 4 (v): 'inf'"),
        (CLEAN_CSV.replace(",7", ",7,8"), "line 3: has 5 values, not 4"),
        (CLEAN_CSV.replace(",7", ',"7'), "unclosed quote"),
        (CLEAN_CSV + "#5,1\n", "line 6: has only 2 of 4"),
        ("bag;label;u\na;1;1,234\nb;0;5\n", "line 2, column 3 (u): the comma in '1,234'"),
        ("", "is empty"),
    ],
)
def test_parse_error_names_location_and_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read_text(tmp_path, text)


def test_decimal_option_resolves_ambiguous_comma(tmp_path):
    text = "bag;label;u\na;1;1,234\na;1;0\nb;0;5\nb;0;1\n"
    assert [read_text(tmp_path, text, decimal=mark).bags[0][0, 0] for mark in ("comma", "point")] == [1.234, 1234]


def test_late_decimal_comma_applies_to_all_columns(tmp_path):
    text = "bag;u;v\n" + "a;1.000;2\n" * 150 + "b;-0;2,5\n"
    values = np.vstack(read_text(tmp_path, text, require_labels=False).bags)
    assert values[[0, -1]].tobytes() == np.array([[1000, 2], [-0.0, 2.5]]).tobytes()


def test_only_non_numeric_columns_are_stored_as_text():
    table = read_delimited("bag,a,b,c\nNA,007,1.5,1\nnull,8,-0,\u22122\n".encode(), Source("bags"))
    assert table.numeric_mask.tolist() == [False, True, True, False]
    assert np.signbit(table.frame.iloc[1, 2])
    assert [table.get_texts(column).tolist() for column in (0, 1)] == [["NA", "null"], ["007", "8"]]


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), (" ", ".")])
def test_long_file_keeps_exact_values_and_line_numbers(tmp_path, separator, decimal):
    values = np.random.default_rng(0).normal(size=(300, 2))
    rows = [[repr(u), f'"{row // 3:04d}"', str(row // 3 % 2), repr(v)] for row, (u, v) in enumerate(values.tolist())]

    def read_rows():
        table = [["u", "bag", "label", "v"], *rows[:200], [], *rows[200:], ["Total", "", "", "1"], []]
        return read_text(tmp_path, "\n".join(map(separator.join, table)).replace(".", decimal))

    data = read_rows()
    np.testing.assert_array_equal(np.vstack(data.bags), values)
    assert data.bag_ids.tolist() == [f"{bag:04d}" for bag in range(100)]
    assert np.concatenate(data.source_rows).tolist() == [*range(2, 202), *range(203, 303)]
    for cells, message in [(["1_0"], "1_0"), (["nan"], "column 4"), ([], "only 3"), (["1", "2"], "5 values")]:
        rows[250][3:] = cells
        with pytest.raises(DataError, match=f"line 253.*{message}"):
            read_rows()


def test_header_may_exceed_csv_field_size_limit():
    names = [f"ENSG{number:016d}" for number in range(8300)]
    table = read_delimited(f"bag,{','.join(names)}\na{',1.5' * 8300}\n".encode(), Source("bags"))
    assert (table.names[1:], table.frame.shape) == (names, (1, 8301))


def test_sparse_rows_without_bag_ids_name_conversion(tmp_path):
    with pytest.raises(DataError, match=r"index:value.*instance:bag:label"):
        read_text(tmp_path, "3:1 5:2\n4:1\n0:2 1:2 5:1\n")
    (tmp_path / "bags.svm").write_text("1:M0:? 3:1 5:2\n2:M0:? 4:1\n3:M1:? 0:2 1:2 5:1\n")
    (tmp_path / "labels.csv").write_text("bag,label\nM0,0\nM1,1\n")
    assert read(tmp_path / "bags.svm", labels=tmp_path / "labels.csv").labels.tolist() == [0, 1]
