"""Report directories that list their files in `.report-files`, without checksums."""

import re
from pathlib import Path

_MANIFEST_NAME = ".report-files"
_FILE_NAME = re.compile(r"\w+\.(md|tex|csv|bib|png|pdf|html)")
# The manifest was written last, but a copy or a checkout creates the files in any order.
_MODIFICATION_TOLERANCE_SECONDS = 60


def list_legacy_report_files(directory: Path) -> set[Path]:
    """Return the manifest and the files of its report, except those that were modified after it."""
    manifest = directory / _MANIFEST_NAME
    if not manifest.is_file():
        return set()
    names = [*manifest.read_text(encoding="utf-8", errors="replace").split(), "report.html"]
    paths = (directory / name for name in names if _FILE_NAME.fullmatch(name))
    deadline = manifest.stat().st_mtime + _MODIFICATION_TOLERANCE_SECONDS
    return {manifest, *(path for path in paths if path.is_file() and path.stat().st_mtime <= deadline)}
