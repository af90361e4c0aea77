"""Reading a number, several labels, and a time to an event."""

import numpy as np
import pandas as pd
import pytest

from mil import DataError, DataWarning
from mil.data import from_frame, load, read

BAGS = pd.DataFrame(
    {
        "bag": list("abcd"),
        "pKi": [5.5, 7.25, -1.0, 6.0],
        "TP53": ["1", "0", "", "1"],
        "KRAS": ["wild type", "mutated", "mutated", "NA"],
        "months": [3.5, 10, 0, 8],
        "died": [1, 0, 1, 1],
    }
)
TARGETS = {
    "continuous": ({"label_column": "pKi", "outcome": "continuous"}, ["pKi"], BAGS.pKi),
    "multilabel": ({"label_column": ["TP53", "KRAS"]}, ["TP53", "KRAS"], [[1, 0], [0, 1], [np.nan, 1], [1, np.nan]]),
    "survival": ({"time_column": "months", "event_column": "died"}, ["months", "died"], BAGS[["months", "died"]]),
}
FEATURES = np.random.default_rng(0).normal(size=(8, 2))
SURVIVAL = TARGETS["survival"][0]


def make_frame(*names, **overrides):
    table = BAGS.assign(**overrides)[["bag", *names]].loc[np.repeat(range(4), 2)]
    return table.assign(f=FEATURES[:, 0], g=FEATURES[:, 1]).reset_index(drop=True)


def save_bags(layout, names, directory):
    """Return the path and the reader options."""
    if layout == "csv":
        make_frame(*names).to_csv(directory / "bags.csv", index=False, sep=";", decimal=",")
        return directory / "bags.csv", {}
    if layout == "npz":
        columns = {name: np.array(BAGS[name].tolist()) for name in names}
        np.savez(directory / "bags.npz", X=FEATURES, bag_ids=np.repeat(list("abcd"), 2), **columns)
        return directory / "bags.npz", {}
    for bag, instances in zip("abcd", np.split(FEATURES, 4), strict=True):
        np.save(directory / f"{bag}.npy", instances)
    return directory, {"labels": BAGS.assign(label="other")[::-1]}


@pytest.mark.parametrize("layout", ["csv", "npz", "directory"])
@pytest.mark.parametrize("kind", TARGETS)
def test_each_layout_gives_target_and_features(kind, layout, tmp_path):
    options, names, expected = TARGETS[kind]
    path, layout_options = save_bags(layout, names, tmp_path)
    data = read(path, **options, **layout_options)
    assert data.outcome == kind and data.positive_label is None
    np.testing.assert_array_equal(data.y, expected)
    np.testing.assert_allclose(np.vstack(data.bags), FEATURES)
    assert data.label_names == (names if kind == "multilabel" else None)


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["Dead", "Alive", "dead", "Dead"], {"censored_column": "died"}),
        (["1:DECEASED", "0:LIVING", "1:DECEASED", "1:DECEASED"], {"event_column": "died"}),
        (["1:Recurred/Progressed", "0:DiseaseFree", *["1:Recurred/Progressed"] * 2], {"event_column": "died"}),
        ([True, False, True, True], {"event_column": "died"}),
        ([2, 1, 2, 2], {"event_column": "died", "positive_label": 2}),
    ],
)
def test_event_spellings_are_recognised(cells, options):
    data = from_frame(make_frame("months", "died", died=cells), time_column="months", **options)
    assert data.y[:, 1].tolist() == [1, 0, 1, 1]
    assert any(note.startswith("3 events") and "1 censored" in note for note in data.notes)


@pytest.mark.parametrize(
    ("name", "role"),
    [
        *[
            (name, "censored")
            for name in (
                "alive",
                "isAlive",
                "isalive",
                "surviving",
                "censorship",
                "CNSR",
                "event_free",
                "no_recurrence",
            )
        ],
        *[(name, "event") for name in ("dead", "os_event", "isdead", "Relapsed", "not_censored")],
    ],
)
def test_column_name_that_contradicts_option_raises_error(name, role):
    frame = make_frame("months", name, **{name: BAGS.died})
    other_role = "event" if role == "censored" else "censored"
    with pytest.raises(DataError, match=f"dataset.{role}_column"):
        from_frame(frame, time_column="months", **{f"{other_role}_column": name})
    events = from_frame(frame, time_column="months", **{f"{role}_column": name}).y[:, 1]
    assert events.tolist() == (BAGS.died == (role == "event")).tolist()


@pytest.mark.parametrize(
    ("name", "positive_label"),
    [("status", None), ("disease_free_survival", None), ("censor", 1), ("dead_or_alive", None)],
)
def test_neutral_or_confirmed_column_name_is_accepted(name, positive_label):
    frame = make_frame("months", name, **{name: BAGS.died})
    data = from_frame(frame, time_column="months", event_column=name, positive_label=positive_label)
    assert data.y[:, 1].tolist() == BAGS.died.tolist()


@pytest.mark.parametrize("missing", ["", "[Not Available]", "Unknown", "'--", "None", "-999"])
@pytest.mark.parametrize("kind", ["continuous", "survival"])
def test_bag_with_missing_target_is_excluded(kind, missing):
    options, names, _ = TARGETS[kind]
    with pytest.warns(DataWarning, match=r"without a label \(1 of 4\): b"):
        data = from_frame(make_frame(*names, **{names[0]: ["3", missing, "1", "2"]}), **options)
    assert data.bag_ids.tolist() == list("acd")


def test_label_table_excludes_bags_without_time_or_any_label():
    table = BAGS.assign(months=[3, None, 1, 2], TP53=["1", "0", "", "0"], KRAS=["0", "1", "", ""])
    with pytest.warns(DataWarning, match="left out"):
        assert from_frame(make_frame(), labels=table, **SURVIVAL).bag_ids.tolist() == list("acd")
    with pytest.warns(DataWarning, match="left out"):
        assert from_frame(make_frame(), labels=table, label_column=["TP53", "KRAS"]).bag_ids.tolist() == list("abd")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (make_frame("pKi"), {"label_column": "pKi"}, "dataset.outcome=continuous"),
        (
            make_frame("pKi", pKi=["5", ">10", "1", "2"]),
            TARGETS["continuous"][0],
            r"row 3, .*pKi.*'>10', which is not a number",
        ),
        (make_frame("pKi", pKi=1.5), TARGETS["continuous"][0], "every label is 1.5"),
        (
            make_frame("pKi"),
            TARGETS["continuous"][0] | {"label_threshold": 1},
            "label_threshold does not apply to a number",
        ),
        (make_frame("pKi"), {"outcome": "regression"}, "must be continuous"),
        (
            make_frame("TP53", "KRAS", TP53=["1", "maybe", "0", "0"]),
            TARGETS["multilabel"][0],
            r"row 3, .*TP53.*'maybe'",
        ),
        (make_frame("TP53", "KRAS", TP53=[1, 0, -1, 0]), TARGETS["multilabel"][0], "cannot tell what '-1' means"),
        (make_frame("TP53", "KRAS", TP53=0), TARGETS["multilabel"][0], "TP53.*no bag has this label"),
        (make_frame("TP53"), {"label_column": ["TP53", "TP53"]}, "must all differ"),
        (make_frame("months", "died", months=[1, -3, 2, 2]), SURVIVAL, r"row 3, .*months.*negative \(-3\)"),
        (
            make_frame("months", "died", months=[1, None, 2, 2]),
            SURVIVAL | {"skip_unlabelled": False},
            "months.*missing",
        ),
        (make_frame("months", "died", died=["dead", "alive"] * 2), SURVIVAL | {"positive_label": "alive"}, "opposite"),
        (make_frame("months", "died", died=0), SURVIVAL, "no bag has an event.*censored_column"),
        (make_frame("months", "died", died=[1, 2, 2, 1]), SURVIVAL, "cannot tell what '2' means.*positive_label"),
        (make_frame("months", "died"), {"time_column": "months"}, "either dataset.event_column"),
        (make_frame("months", "died"), SURVIVAL | {"censored_column": "died"}, "Keep one"),
        (make_frame("months"), SURVIVAL, "no column 'died' for dataset.event_column"),
    ],
)
def test_invalid_target_error_names_cause(table, options, message):
    with pytest.raises(DataError, match=message):
        from_frame(table, **options)


def test_multilabel_arff_file_equals_benchmark(mirror):
    scene = load("scene")
    data = read(mirror / "miml" / "miml_03_data.arff", label_column=scene.label_names)
    assert np.array_equal(data.y, scene.y) and np.array_equal(np.vstack(data.bags), np.vstack(scene.bags))
