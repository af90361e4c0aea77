"""File formats, and their detection by extension. An extension that names no format defers to the content."""

import json
import re
import zipfile
from itertools import islice
from pathlib import Path

from mil.data.readers.andrews import MILL_ROW
from mil.data.readers.archives import COMPRESSION_SUFFIXES, get_unpacked_path
from mil.data.readers.arrays import translate_errors
from mil.data.readers.decoding import R_ADVICE, iter_lines
from mil.data.source import Source
from mil.exceptions import DataError

FORMATS = {
    "csv": "delimited text",
    "excel": "an Excel workbook",
    "parquet": "Parquet",
    "npz": "NumPy arrays",
    "npy": "a NumPy array",
    "hdf5": "HDF5",
    "zarr": "Zarr",
    "torch": "PyTorch tensors",
    "arff": "ARFF",
    "keel": "KEEL",
    "c45": "C4.5",
    "andrews": "Andrews' text format",
    "lamda": "LAMDA's text format",
    "matlab": "MATLAB",
    "anndata": "AnnData",
}
ARRAY_FORMATS = ("npz", "npy", "hdf5", "zarr", "torch")
BINARY_FORMATS = ("excel", "parquet", "matlab", "anndata", *ARRAY_FORMATS)

_FORMAT_BY_EXTENSION = {name: name for name in FORMATS} | {
    **dict.fromkeys(("h5", "hdf", "he5", "jld2"), "hdf5"),
    **dict.fromkeys(("xlsx", "xlsm", "xls"), "excel"),
    **dict.fromkeys(("pt", "pth"), "torch"),
    "h5ad": "anndata",
    "tsv": "csv",
    "pq": "parquet",
    "svm": "andrews",
    "mat": "matlab",
    "c4.5": "c45",
}
_FORMAT_BY_SIGNATURE = {
    rb"PAR1\x15": "parquet",
    rb"MATLAB \d\.\d MAT-file": "matlab",
    rb"\xd0\xcf\x11\xe0": "excel",
    rb"(.{512})*\x89HDF": "hdf5",  # after an optional user block
    rb"\x93NUMPY": "npy",
}
_FORMAT_BY_ZIP_MEMBER = {".npy": "npz", "xl/workbook.xml": "excel", "/data.pkl": "torch"}
_TEXT_EXTENSIONS = ("", "txt", "dat", "data")
_TEXT_LINES = re.compile(rb"[^\x00-\x08\x80\n]+\n[^\x00-\x08]*")  # a pickle starts with 0x80
_HEADER_BYTES = 4096

_UNSUPPORTED = "has an unsupported format. Save it as CSV, Parquet, npz or HDF5."
_UNSUPPORTED_EXTENSIONS = {
    **dict.fromkeys(("pkl", "pickle", "joblib"), "is a pickle, which could run code. Save it as npz or CSV."),
    **dict.fromkeys(("tar", "tgz", "7z", "rar"), "is an archive. Unpack it first."),
    **dict.fromkeys(("rda", "rdata", "rds"), R_ADVICE),
    **dict.fromkeys(("ods", "xlsb", "json"), _UNSUPPORTED),
    "names": "only describes the columns. Pass the .data file of the same name.",
}
_UNSUPPORTED_CONTENT = {
    rb"\Z": "is empty.",
    rb"version https://\S+/spec/v1\s": (
        "is a Git LFS pointer, not the data. In its repository, run: git lfs install && git lfs pull"
    ),
    rb"(\.\./)*(\.git)?/annex/objects/": "is a git-annex pointer, not the data. In its repository, run: git annex get",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)": (
        "is an HTML page, not a data file. Download the raw file; or open the page in a spreadsheet and save it as CSV."
    ),
    rb"\s*<\d+>\s+<\d+>\s+\d": (
        "lists word ids by sentence, as DeliciousMIL does, and not feature vectors. Count the words of each sentence, "
        "and save a .svm file with one line per sentence: sentence_id:document_id:label word_id:count word_id:count ..."
    ),
}


def is_zarr_store(path: Path) -> bool:
    """Whether `path` is the root directory of a Zarr group or array."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def detect_binary_format(path: Path, source: Source) -> str | None:
    """Return the key in `FORMATS` of a binary file, or None for text. `dataset.format` overrides the extension."""
    requested = _parse_format_option(source)
    if is_zarr_store(path):
        return "zarr"
    with path.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    for pattern, message in _UNSUPPORTED_CONTENT.items():
        if re.match(pattern, header):
            raise DataError(f"{path}: {message}")
    if requested:
        return requested if requested in BINARY_FORMATS else None

    unpacked_path = get_unpacked_path(path)
    extension = unpacked_path.suffix.lower().lstrip(".")
    if extension in _UNSUPPORTED_EXTENSIONS:
        raise source.make_error(_UNSUPPORTED_EXTENSIONS[extension])
    declared = _FORMAT_BY_EXTENSION.get(extension)
    detected = _match_signature(path, header)
    if unpacked_path != path and detected != "npz":
        if declared in BINARY_FORMATS:
            raise source.make_error(f"is compressed, which is supported only for text. Unpack {unpacked_path.name}.")
        return None
    if detected:
        return declared if detected == "hdf5" and declared in ("matlab", "anndata") else detected
    if declared in BINARY_FORMATS:
        if _TEXT_LINES.fullmatch(header):
            raise source.make_error(f"is text, not {FORMATS[declared]}. If it is a table, set dataset.format=csv.")
        return declared
    if re.match(rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04", header):
        raise source.make_error(f"is compressed. Unpack it, or add its extension: {', '.join(COMPRESSION_SUFFIXES)}.")
    is_declared_text = declared or extension in _TEXT_EXTENSIONS or source.options.encoding
    if not is_declared_text and _has_binary_bytes(header):
        raise source.make_error(f"is not text, and {_UNSUPPORTED}")
    return None


def detect_text_format(path: Path, text: bytes, source: Source) -> str:
    """Return the key in `FORMATS` of a text file. Several formats share the extensions txt, dat and data."""
    if requested := _parse_format_option(source):
        return requested
    path = get_unpacked_path(path)
    extension = path.suffix.lower().lstrip(".")
    sample = list(islice((line for line in map(str.strip, iter_lines(text)) if line[:1] not in "%#|"), 20))
    sparse_rows = [MILL_ROW.match(line) for line in sample[:3] if ":" in line]
    if any(row and row[4] for row in sparse_rows) and not sample[0].startswith("@"):
        return "andrews"
    if extension in _FORMAT_BY_EXTENSION:
        return _FORMAT_BY_EXTENSION[extension]
    if sample and sample[0].lower().startswith(("@relation", "@attribute")):
        return "keel" if extension == "dat" else "arff"
    if sample and re.match(r"[^\s:,;]+:[^\s:,;]+:[^\s:,;]+(\s+\d+:|$)", sample[0]):
        return "andrews"
    comments = " ".join(" ".join(line for line in islice(iter_lines(text), 50) if line.startswith("%")).lower().split())
    if "bag id" in comments and "instance class label" in comments:
        return "lamda"
    rows_end_in_period = 2 * sum(line.endswith(".") and "," in line for line in sample) > len(sample)
    if rows_end_in_period or (extension == "data" and path.with_suffix(".names").is_file()):
        return "c45"
    return "csv"


def _parse_format_option(source: Source) -> str | None:
    name = str(source.options.format or "").lower().lstrip(".")
    if name and name not in _FORMAT_BY_EXTENSION:
        raise DataError(f"dataset.format={source.options.format} is unknown. Choose from {', '.join(FORMATS)}.")
    return _FORMAT_BY_EXTENSION.get(name)


def _match_signature(path: Path, header: bytes) -> str | None:
    if not header.startswith(b"PK\x03\x04"):
        return next((name for pattern, name in _FORMAT_BY_SIGNATURE.items() if re.match(pattern, header, re.S)), None)
    with translate_errors(path, "zip"), zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    matches = (name for suffix, name in _FORMAT_BY_ZIP_MEMBER.items() if any(m.endswith(suffix) for m in members))
    return next(matches, None)


def _has_binary_bytes(header: bytes) -> bool:
    # UTF-16 and UTF-32 contain zero bytes, but never eight in a row.
    is_wide_text = json.detect_encoding(header) != "utf-8" and bytes(8) not in header
    return not is_wide_text and re.search(rb"[\x00-\x08]", header) is not None
