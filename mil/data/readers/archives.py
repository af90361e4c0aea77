"""Zip containers, such as npz and xlsx files, and compressed text."""

import zipfile
from pathlib import Path, PurePosixPath

from fsspec.compression import compr as decompressors
from fsspec.utils import infer_compression

from mil.data.readers.arrays import translate_errors
from mil.data.source import Source
from mil.data.tables.limits import check_byte_count, check_size
from mil.utils.formatting import format_values

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_TEXT_COPIES = 4  # the bytes, the decoded text, its normalized copy and the parsed cells
_CHUNK_BYTES = 2**22


def open_zip(path: Path) -> zipfile.ZipFile:
    """Open an archive after checking its declared size. `zipfile` never unpacks more than is declared."""
    with zipfile.ZipFile(path) as archive:
        check_byte_count(path, sum(member.file_size for member in archive.infolist()))
    return zipfile.ZipFile(path)


def is_system_file(name: str) -> bool:
    """Whether a relative path is hidden, or was created by an operating system or by Office."""
    parts = [part for part in PurePosixPath(name).parts if part != ".."]
    return any(part.startswith((".", "~$")) or part in ("__MACOSX", "Thumbs.db", "desktop.ini") for part in parts)


def get_unpacked_path(path: Path) -> Path:
    """Return the path that a compressed file would have when unpacked, or `path` if it is not compressed."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        members = _list_data_members(path)
        if len(members) == 1:  # pandas before 1.4 gave the member the name of the archive
            return path.with_name(PurePosixPath(members[0]).name.removesuffix(".zip"))
    return path.with_suffix("") if path.suffix.lower() in COMPRESSION_SUFFIXES else path


def read_unpacked_bytes(path: Path, source: Source) -> bytes:
    """Return the content of a file, decompressed as its extension specifies."""
    if path.suffix.lower() not in COMPRESSION_SUFFIXES:
        source.check_memory(_TEXT_COPIES * path.stat().st_size)
        return path.read_bytes()
    codec = infer_compression(path.name)
    with translate_errors(path, codec), path.open("rb") as file:
        keywords = {"filename": _select_member(path, source)} if codec == "zip" else {}
        with decompressors[codec](file, mode="rb", **keywords) as stream:
            # These formats declare no reliable size, so a first pass measures it in constant memory.
            while stream.read(_CHUNK_BYTES):
                check_size(source, 0, stream.tell(), _TEXT_COPIES)
            stream.seek(0)
            return stream.read()


def _list_data_members(path: Path) -> list[str]:
    with translate_errors(path, "zip"), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not is_system_file(name)]
    return [name for name in names if not PurePosixPath(name).name.lower().startswith(("readme", "license", "licence"))]


def _select_member(path: Path, source: Source) -> str:
    names = _list_data_members(path)
    if len(names) != 1:
        raise source.make_error(f"contains {len(names)} files ({format_values(names)}). Unpack it first.")
    return names[0]
