"""MIT-BIH, UCF-Crime and Hallmarks of Cancer, against their published counts."""

import numpy as np
import pytest

from mil.data import catalogue, load
from mil.data.benchmarks import hallmarks


def assert_matches_catalogue(data):
    family, _, member = data.name.partition("/")
    entry = catalogue.get_entry(family)
    entry = entry | entry["members"][member] if member else entry
    assert (len(data.bags), data.y.sum()) == (entry["bags"], entry["positive_bags"])
    assert sum(map(len, data.bags)) == entry["instances"]
    assert data.checksum()[:16] == catalogue.load_catalogue()["checksums"][data.name]


@pytest.mark.parametrize(
    ("beat", "positive_count", "median_rate"), [("ventricular", 171, 0.054), ("supraventricular", 105, 0.011)]
)
def test_mitbih_counts_and_patients(beat, positive_count, median_rate, mirror):
    pytest.importorskip("wfdb")
    data = load("mitbih", beat=beat)
    assert np.shape(data.bags) == (284, 350, 44)
    rates = np.mean(data.instance_labels, axis=1)
    assert data.y.sum() == positive_count and np.array_equal(data.y, rates > 0)
    assert np.median(rates[rates > 0]) == pytest.approx(median_rate, abs=0.0005)
    assert len(set(data.groups)) == 46
    assert {bag_id[:3] for bag_id in data.bag_ids[data.groups == "201"]} == {"201", "202"}
    assert_matches_catalogue(data)

    # Record 100 has its first beats at the samples 77, 370 and 662. Format 212 packs both leads into three bytes.
    packed = np.fromfile(mirror / "mitbih/100.dat", np.uint8, 3000).reshape(-1, 3).astype(int)
    samples = (packed[:, 0] + (packed[:, 1] % 16 << 8) + 2048) % 4096 - 2048
    means = np.array([samples[start : start + 6].mean() for start in range(370 - 90, 370 + 162, 6)]) / 986.372007
    np.testing.assert_allclose(data.bags[0][0], [*(means - np.median(means)), 293 / 360, 292 / 360], atol=1e-8)


def test_ucf_crime_counts_and_duplicate_videos(mirror):
    data = load("ucf_crime")
    assert np.shape(data.bags) == (290, 32, 1024)
    assert data.y.sum() == 140 and np.sum(data.instance_labels) == 1063
    assert len(set(data.groups)) == 289
    # The anomaly spans the frames 1185 to 1485 of 2375, and a segment has 74.2 frames.
    witnesses = np.flatnonzero(data.instance_labels[data.bag_ids.tolist().index("Arrest001")])
    assert witnesses.tolist() == [15, 16, 17, 18, 19, 20]
    assert_matches_catalogue(data)


@pytest.mark.parametrize(
    ("hallmark", "positive_count", "witnesses"), [("cell_death", 429, [9]), ("angiogenesis", 143, [])]
)
def test_hallmarks_counts_and_sentence_order(hallmark, positive_count, witnesses, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("MIL_DATA", str(tmp_path))
    monkeypatch.setattr(hallmarks, "embed_texts", lambda texts, **_: np.array([[len(text)] for text in texts], "f4"))
    data = load("hallmarks", hallmark=hallmark)
    assert len(data.bags) == 1852 and data.y.sum() == positive_count
    sentences = (mirror / "hallmarks/text/11773160.txt").read_text().splitlines()
    index = data.bag_ids.tolist().index("11773160")
    assert data.bags[index].ravel().tolist() == list(map(len, sentences))
    assert np.flatnonzero(data.instance_labels[index]).tolist() == witnesses
    assert_matches_catalogue(data)
