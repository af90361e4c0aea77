"""The test videos of UCF-Crime (Sultani, Chen & Shah 2018): an instance has the I3D features of one segment."""

import json
from pathlib import PurePosixPath

import numpy as np

from mil.data import catalogue
from mil.data.benchmarks._common import fetch_file, group_duplicates
from mil.data.dataset import Dataset
from mil.data.download import fetch

SEGMENT_COUNT = 32


def load_ucf_crime() -> Dataset:
    """Load one bag per video. A segment is a witness if it overlaps an annotated anomaly."""
    files = map(fetch_file, catalogue.get_entry("ucf_crime")["files"])
    anomalous_lines, normal_lines = (file.read_text(encoding="ascii").splitlines() for file in files)
    instance_labels = {}
    for line in anomalous_lines:
        video, frame_count, frame_ranges = line.split("|")
        instance_labels[video] = _label_segments(int(frame_count), json.loads(frame_ranges))
    instance_labels |= {line.split()[0]: np.zeros(SEGMENT_COUNT, np.int64) for line in normal_lines}

    videos = sorted(instance_labels)
    directory = fetch(catalogue.get_file_set("ucf_crime", [f"{video}.npy" for video in videos]))
    data = Dataset(
        bags=[np.load(directory / f"{video}.npy") for video in videos],
        labels=np.array([instance_labels[video].max() for video in videos]),
        bag_ids=np.array([PurePosixPath(video).stem.removesuffix("_x264") for video in videos]),
        instance_labels=[instance_labels[video] for video in videos],
        name="ucf_crime",
    )
    return group_duplicates(data)


def _label_segments(frame_count: int, frame_ranges: list[int]) -> np.ndarray:
    """`frame_ranges` alternates between the first and the last frame of an anomaly."""
    edges = np.linspace(0, frame_count, SEGMENT_COUNT + 1)[:, None]
    overlaps = (edges[:-1] < frame_ranges[1::2]) & (edges[1:] > frame_ranges[::2])
    return overlaps.any(axis=1).astype(np.int64)
