"""Random bags, and an independent writer for each file format."""

import numpy as np
import pandas as pd


def make_random_frame(seed):
    """Return the columns bag, label and features. The rows of each bag are adjacent."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, size=rng.integers(4, 9))
    bag_indices = np.repeat(np.arange(len(sizes)), sizes)
    width = rng.integers(2, 6)
    values = rng.normal(size=(len(bag_indices), width)) * 10.0 ** rng.integers(-6, 7, size=width)
    frame = pd.DataFrame(values, columns=[f"f{k}" for k in range(width)])
    frame.insert(0, "label", bag_indices % 2)
    frame.insert(0, "bag", [f"{k:03d}" for k in bag_indices])
    return frame


def _list_rows(frame):
    return [(k, bag, label, [repr(v) for v in rest]) for k, (bag, label, *rest) in enumerate(frame.values.tolist())]


def _format_attributes(frame):
    return "".join(f"@attribute {name} real\n" for name in frame.columns[2:])


def _format_arff(frame):
    text = "@relation r\n@attribute 'bag id' string\n@attribute bag relational\n" + _format_attributes(frame)
    text += "@end bag\n@attribute class {0,1}\n@data\n"
    for bag, part in frame.groupby("bag"):
        instances = "\\n".join(",".join(values) for *_, values in _list_rows(part))
        text += f"{bag},'{instances}',{part.label.iloc[0]}\n"
    return text


def _format_keel(frame):
    text = f"@relation r\n@attribute m {{a}}\n{_format_attributes(frame)}@attribute c{{0,1}}\n@outputs c\n@data\n"
    return text + "".join(f"{b}, {', '.join(v)}, {y}\n" for _, b, y, v in _list_rows(frame))


def _format_andrews(frame):
    return "".join(
        f"{k}:{b}:{y} " + " ".join(f"{j}:{x}" for j, x in enumerate(v, 1)) + "\n" for k, b, y, v in _list_rows(frame)
    )


TEXT_FORMATTERS = {
    "header.csv": lambda f: f.to_csv(index=False),
    "header.tsv": lambda f: f.to_csv(sep="\t"),
    "german.csv": lambda f: f.to_csv(sep=";", decimal=",", index=False),
    "bare.csv": lambda f: f[["label", "bag", *f.columns[2:]]].to_csv(index=False, header=False),
    "weka.arff": _format_arff,
    "keel.dat": _format_keel,
    "uci.data": lambda f: "".join(f"{b},{b}_{k},{','.join(v)},{y}.\n" for k, b, y, v in _list_rows(f)),
    "andrews.txt": _format_andrews,
    "lamda.txt": lambda f: "".join(f"{b} {y} {k} {y} {' '.join(v)}\n" for k, b, y, v in _list_rows(f)),
}
BINARY_WRITERS = {
    "book.xlsx": lambda f, path: f.to_excel(path),
    "table.parquet": lambda f, path: f.to_parquet(path),
    "arrays.npz": lambda f, path: np.savez_compressed(
        path, X=f.iloc[:, 2:].to_numpy(), bag_ids=f.bag.to_numpy(dtype=str), y=f.label.to_numpy()
    ),
}
FILE_NAMES = [*TEXT_FORMATTERS, *BINARY_WRITERS]


def write_sample(frame, path):
    if path.name in TEXT_FORMATTERS:
        path.write_text(TEXT_FORMATTERS[path.name](frame), encoding="utf-8", newline="")
    else:
        BINARY_WRITERS[path.name](frame, path)
    return path
