"""Locates a catalogue file: bundled, in the cache, in a mirror or at its public URL."""

import os
import threading
import time
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from urllib.parse import urljoin, urlsplit

from mil.data.catalogue import DataFile, FileSet
from mil.exceptions import DataError, DataWarning
from mil.utils.files import get_resource_path, write_atomically
from mil.utils.progress import show_progress

TIMEOUT_SECONDS = 30
STATUS_RETRY_DELAYS = (1, 2, 4, 8, 16, 30, 30, 30)  # seconds, after HTTP 429 or 5xx: outlasts a two-minute rate limit
CONNECTION_RETRY_DELAYS = (0, 1, 2, 4)  # seconds: short, because the machine may be offline
MAX_CONNECTIONS = 8
MAX_ARCHIVE_BYTES = 2**28  # GitHub generates archives on demand, so their size is not fixed


class _TransferError(Exception):
    """The cause of a failed download, as a sentence fragment."""


def get_cache_directory() -> Path:
    """Return `$MIL_DATA`, or the user's cache directory."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("MIL_DATA") or user_cache_path("milbench", appauthor=False)).expanduser().absolute()


def fetch(resource: DataFile) -> Path:
    """Return the path of a copy with a verified checksum, and download it if necessary."""
    if resource.url is None:
        bundled = get_resource_path("datasets") / resource.name
        if not resource.matches(bundled):
            raise DataError(f"The bundled file {bundled} is missing or corrupt. Reinstall milbench.")
        return bundled

    cached = get_cache_directory() / resource.name
    mirror = os.environ.get("MIL_DATA_MIRROR", "").strip()
    with translate_cache_errors(resource.name):
        # Reading needs no lock, because files are renamed into place. A complete cache may be read-only.
        if resource.matches(cached):
            return cached
        if cached.exists():
            with lock_cache_entry(cached):
                if _delete_if_corrupt(resource, cached):
                    warnings.warn(f"{cached} had the wrong checksum and was deleted.", DataWarning, stacklevel=2)
        try:
            if mirror and urlsplit(mirror).scheme not in ("http", "https"):
                return _verify_mirror_copy(resource, Path(mirror).expanduser() / resource.name)
            url = f"{mirror.rstrip('/')}/{resource.name}" if mirror else resource.url
            with lock_cache_entry(cached):
                if _list_missing_paths(resource, cached):  # unless another process has downloaded them meanwhile
                    if isinstance(resource, FileSet) and url.endswith(".zip"):
                        _download_archive(resource, url, cached)
                    else:
                        _download_missing_files(resource, url, cached, same_host_only=bool(mirror))
                if _delete_if_corrupt(resource, cached):
                    raise _TransferError(f"the data from {url} has the wrong checksum")
        except _TransferError as error:
            raise DataError(f"Cannot fetch {resource.name}: {error}.\n{_describe_remedy(resource, cached)}") from error
    return cached


@contextmanager
def translate_cache_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read or store {name}: {error}. Set MIL_DATA to a writable directory.") from error


def lock_cache_entry(cached: Path) -> Any:
    """Return the lock that serializes writers of `cached` across processes."""
    from filelock import FileLock

    cached.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(f"{cached}.lock")


def _list_missing_paths(resource: DataFile, location: Path) -> list[Path]:
    return [path for path in resource.list_paths(location) if not path.exists()]


def _delete_if_corrupt(resource: DataFile, cached: Path) -> bool:
    """An incomplete file set is an interrupted download, and is kept. A complete one has only a joint checksum."""
    if _list_missing_paths(resource, cached) or resource.matches(cached):
        return False
    for path in resource.list_paths(cached):
        path.unlink()
    return True


def _verify_mirror_copy(resource: DataFile, location: Path) -> Path:
    if resource.matches(location):
        return location
    missing = _list_missing_paths(resource, location)
    problem = f"{missing[0]} does not exist" if missing else f"{location} has the wrong checksum"
    raise _TransferError(f"MIL_DATA_MIRROR is set, but {problem}")


def _describe_remedy(resource: DataFile, cached: Path) -> str:
    missing = _list_missing_paths(resource, cached)
    if not isinstance(resource, FileSet) or not missing:
        return f"To supply it manually, download {resource.url}\nand save it as {cached}"
    if str(resource.url).endswith(".zip"):
        return f"To supply it manually, download {resource.url}\nand extract its top-level directory as {cached}"
    example = missing[0].relative_to(cached).as_posix()
    return (
        f"{len(missing):,} of its {len(resource.files):,} files are missing, and the next run fetches only those.\n"
        f"To supply them manually, download each, such as {resource.url}/{example}\nand save it as {missing[0]}"
    )


def _download_archive(resource: FileSet, url: str, cached: Path) -> None:
    """Extract only `resource.files`, so that the archive does not determine any path."""
    with TemporaryDirectory() as directory, show_progress(f"Downloading {resource.name}", unit="bytes") as update:

        def record_size(byte_count: int) -> None:
            if byte_count > MAX_ARCHIVE_BYTES:
                raise _TransferError(f"{url} sent more than {MAX_ARCHIVE_BYTES:,} bytes")
            update(byte_count, max(byte_count, resource.size))

        path = Path(directory, "archive.zip")
        _download_with_retries(url, path, record_size, same_host_only=False)
        try:
            with zipfile.ZipFile(path) as archive:
                members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
                if sum(members[name].file_size for name in resource.files if name in members) != resource.size:
                    raise _TransferError(f"the archive {url} does not contain the expected files")
                for name in resource.files:
                    (cached / name).parent.mkdir(parents=True, exist_ok=True)
                    with write_atomically(cached / name) as temporary:
                        temporary.write_bytes(archive.read(members[name]))
        except (zipfile.BadZipFile, zlib.error, KeyError) as error:
            raise _TransferError(f"the archive {url} is corrupt ({error})") from error


def _download_missing_files(resource: DataFile, url: str, cached: Path, same_host_only: bool) -> None:
    missing = _list_missing_paths(resource, cached)
    is_set = isinstance(resource, FileSet)
    total_bytes = resource.size - sum(path.stat().st_size for path in resource.list_paths(cached) if path.exists())
    received_bytes = dict.fromkeys(missing, 0)
    progress_lock = threading.Lock()

    def download_file(path: Path) -> None:
        def record_size(byte_count: int) -> None:
            if byte_count > resource.size:
                raise _TransferError(f"{url} sent more than the expected {resource.size:,} bytes")
            with progress_lock:
                received_bytes[path] = byte_count
                update_progress(sum(received_bytes.values()), max(total_bytes, 1))

        file_url = f"{url}/{path.relative_to(cached).as_posix()}" if is_set else url
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary:
            _download_with_retries(file_url, temporary, record_size, same_host_only)

    title = f"Downloading {len(missing):,} files of {resource.name}" if is_set else f"Downloading {resource.name}"
    with show_progress(title, unit="bytes") as update_progress, ThreadPoolExecutor(MAX_CONNECTIONS) as executor:
        update_progress(0, max(total_bytes, 1))
        # After an error, executor.map cancels the downloads that have not started.
        list((executor.map if is_set else map)(download_file, missing))


def _download_with_retries(url: str, path: Path, record_size: Callable[[int], None], same_host_only: bool) -> None:
    """Call pooch's downloader. Its own retries would also repeat a 404, and ignore Retry-After."""
    import pooch
    import requests

    def check_redirect(response: requests.Response, **_: Any) -> None:
        target = urljoin(response.url, response.headers.get("location", ""))
        if same_host_only and response.is_redirect and urlsplit(target).hostname != urlsplit(url).hostname:
            raise _TransferError(f"{url} redirects to {target}, which is not on the host of MIL_DATA_MIRROR")

    download = pooch.HTTPDownloader(chunk_size=2**16, timeout=TIMEOUT_SECONDS, hooks={"response": check_redirect})
    status_delays, connection_delays = iter(STATUS_RETRY_DELAYS), iter(CONNECTION_RETRY_DELAYS)
    while True:
        try:
            with path.open("wb") as stream:
                # pooch flushes after every chunk.
                download(url, SimpleNamespace(write=stream.write, flush=lambda: record_size(stream.tell())), None)
            return
        except requests.HTTPError as error:
            is_temporary = error.response.status_code == 429 or error.response.status_code >= 500
            if not is_temporary or (delay := next(status_delays, None)) is None:
                raise _TransferError(f"the server returned an error ({error})") from error
            retry_after = error.response.headers.get("Retry-After", "")
            delay = max(delay, min(int(retry_after), TIMEOUT_SECONDS)) if retry_after.isdecimal() else delay
        except requests.RequestException as error:
            if (delay := next(connection_delays, None)) is None:
                raise _TransferError(f"the connection to {url} failed or dropped ({type(error).__name__})") from error
        time.sleep(delay)
