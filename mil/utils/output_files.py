"""Protection of user files: milbench replaces or deletes a file only if it wrote that exact content.

Each output directory has a manifest with the SHA-256 and name of every file written through `write_output`. A file
that the user has edited since no longer matches the manifest, and is protected like any other user file.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mil.exceptions import InputError
from mil.utils.files import write_atomically
from mil.utils.formatting import format_values

MANIFEST_NAME = ".milbench-outputs"


def check_replaceable(paths: Iterable[Path], overwrite: bool = False) -> None:
    """Raise InputError if any of `paths` is a user file. Call it with all outputs before writing the first one."""
    protected = [] if overwrite else [path for path in paths if path.exists() and not is_own_output(path)]
    if protected:
        raise InputError(
            f"Refusing to replace {format_values(protected, width=200)}: not written by milbench, or modified since. "
            "Choose another output path, move the existing files, or set overwrite=True."
        )


def is_own_output(path: Path) -> bool:
    """Return whether `path` is a file whose current content was written by `write_output`."""
    if not path.is_file():
        return False
    checksum = _compute_checksum(path)
    return any(_make_entry(checksum, path, root) in _read_manifest(root) for root in path.absolute().parents[:2])


@contextmanager
def write_output(path: Path, overwrite: bool = False, manifest_in_parent: bool = False) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path`, and record its content in the manifest.

    `manifest_in_parent` uses the manifest one directory up, so that the directory of `path` holds only outputs.
    """
    root = path.absolute().parents[1 if manifest_in_parent else 0]
    check_replaceable([path], overwrite)
    with write_atomically(path) as temporary_path:
        yield temporary_path
        # Recorded before the rename, so that an interruption never leaves an unrecorded output.
        entry = _make_entry(_compute_checksum(temporary_path), path, root)
        if entry not in _read_manifest(root):
            # Appending needs no lock when concurrent jobs share a directory.
            with (root / MANIFEST_NAME).open("ab") as manifest:
                manifest.write(entry + b"\n")


def remove_own_outputs(paths: Iterable[Path]) -> None:
    """Delete those of `paths` that are unmodified milbench outputs, and keep all others."""
    for path in paths:
        if is_own_output(path):
            path.unlink()


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _make_entry(checksum: str, path: Path, root: Path) -> bytes:
    return f"{checksum} {json.dumps(path.absolute().relative_to(root).as_posix())}".encode()


def _read_manifest(directory: Path) -> list[bytes]:
    manifest = directory / MANIFEST_NAME
    return manifest.read_bytes().splitlines() if manifest.is_file() else []
