import gzip
import hashlib
import io
import os
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from mil.data.catalogue import DataFile, FileSet, GzippedDataFile
from mil.data.download import fetch
from mil.exceptions import DataError, DataWarning

CONTENT = bytes(range(256)) * 1000


class Handler(BaseHTTPRequestHandler):
    """The first path segment selects the response."""

    def do_GET(self):
        self.server.requests.append(self.path)
        mode = self.path.split("/")[1]
        if mode == "rate_limit" and sum(self.server.delays) < 60:
            self.send_error(429)
            return
        if mode.startswith("once") and len(self.server.requests) == 1:
            if mode == "once_dropped":
                return
            mode = "truncated"
        # An error status is sent twice, or always if the path contains `always`.
        if mode.isdecimal() and (len(self.server.requests) <= 2 or "always" in self.path):
            self.send_response(int(mode))
            self.send_header("Retry-After", "86400")
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        body = {"corrupt": CONTENT[::-1], "short": CONTENT[:999], "long": CONTENT + b"x"}.get(mode, CONTENT)
        self.send_response({"missing": 404, "moved": 302, "other_host": 302}.get(mode, 200))
        host = "localhost" if mode == "other_host" else "127.0.0.1"
        self.send_header("Location", f"http://{host}:{self.server.server_port}/good/set/a.mat")
        if mode in ("missing", "moved", "other_host"):
            body = b""
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:999] if mode == "truncated" else body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def delays(monkeypatch):
    """The requested sleep durations. No time passes."""
    delays = []
    monkeypatch.setattr("mil.data.download.time", SimpleNamespace(sleep=delays.append))
    return delays


@pytest.fixture
def server(delays):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.delays = delays
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def cached(tmp_path, monkeypatch):
    monkeypatch.setenv("MIL_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("MIL_DATA_MIRROR", raising=False)
    return tmp_path / "cache/set/a.mat"


@pytest.fixture
def data_file(server, cached):
    return DataFile("set/a.mat", len(CONTENT), hashlib.sha256(CONTENT).hexdigest(), f"{server.url}/public/a.mat")


def test_file_is_downloaded_once_with_progress_on_stderr(server, data_file, cached, capsys):
    assert fetch(data_file) == fetch(data_file) == cached
    assert cached.read_bytes() == CONTENT and server.requests == ["/public/a.mat"]
    printed = capsys.readouterr()
    assert "set/a.mat" in printed.err and not printed.out


def test_parallel_jobs_share_one_download(server, data_file):
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: fetch(data_file).read_bytes(), range(6))) == {CONTENT}
    assert len(server.requests) == 1


@pytest.mark.parametrize("mode", ["good", "moved"])
def test_mirror_replaces_public_url(mode, server, data_file, monkeypatch):
    monkeypatch.setenv("MIL_DATA_MIRROR", f"{server.url}/{mode}/")
    assert fetch(data_file).read_bytes() == CONTENT
    assert set(server.requests) == {f"/{mode}/set/a.mat", "/good/set/a.mat"}


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("missing", "404"),
        ("corrupt", "checksum"),
        ("short", "checksum"),
        ("truncated", "dropped"),
        ("long", "more than"),
        ("other_host", "redirects"),
    ],
)
def test_failed_download_is_reported_and_deleted(mode, cause, server, data_file, cached, monkeypatch):
    monkeypatch.setenv("MIL_DATA_MIRROR", f"{server.url}/{mode}")
    with pytest.raises(DataError, match=cause) as caught:
        fetch(data_file)
    assert data_file.url in str(caught.value) and str(cached) in str(caught.value)
    assert {path.suffix for path in cached.parent.iterdir()} <= {".lock"}
    assert server.requests == [f"/{mode}/set/a.mat"] * (5 if mode == "truncated" else 1)


def test_file_can_be_supplied_manually_without_network(server, data_file, cached):
    server.shutdown()
    server.server_close()
    with pytest.raises(DataError, match="connection") as caught:
        fetch(data_file)
    assert str(caught.value).endswith(str(cached))
    cached.write_bytes(CONTENT)
    assert fetch(data_file) == cached


def test_corrupt_cached_file_is_replaced(data_file, cached):
    fetch(data_file).write_bytes(CONTENT[::-1])
    with pytest.warns(DataWarning, match="checksum"):
        assert fetch(data_file).read_bytes() == CONTENT


def test_mirror_directory_is_verified_without_fallback(server, data_file, tmp_path, monkeypatch):
    monkeypatch.setenv("MIL_DATA_MIRROR", str(tmp_path))
    with pytest.raises(DataError, match="does not exist"):
        fetch(data_file)
    path = tmp_path / data_file.name
    path.parent.mkdir()
    path.write_bytes(CONTENT[::-1])
    with pytest.raises(DataError, match="checksum"):
        fetch(data_file)
    path.write_bytes(CONTENT)
    assert fetch(data_file) == path and not server.requests


def test_unwritable_cache_error_names_variable(data_file, tmp_path):
    (tmp_path / "cache").write_text("not a directory")
    with pytest.raises(DataError, match="Set MIL_DATA "):
        fetch(data_file)


def test_corrupt_bundled_file_is_rejected(data_file):
    with pytest.raises(DataError, match="Reinstall"):
        fetch(replace(data_file, name="musk1.csv.gz", url=None))


@pytest.mark.parametrize("status", [429, 500, 503])
def test_temporary_error_status_is_retried_with_capped_delay(status, server, data_file, delays, monkeypatch):
    monkeypatch.setenv("MIL_DATA_MIRROR", f"{server.url}/{status}/always")
    with pytest.raises(DataError, match=str(status)):
        fetch(data_file)
    assert len(server.requests) == 9 and max(delays) == 30
    server.requests.clear()
    monkeypatch.setenv("MIL_DATA_MIRROR", f"{server.url}/{status}")
    assert fetch(data_file).read_bytes() == CONTENT and len(server.requests) == 3


@pytest.mark.parametrize(("mode", "request_count"), [("rate_limit", 7), ("once_dropped", 2), ("once_truncated", 2)])
def test_download_survives_rate_limit_and_dropped_connection(mode, request_count, server, data_file, monkeypatch):
    monkeypatch.setenv("MIL_DATA_MIRROR", f"{server.url}/{mode}")
    assert fetch(data_file).read_bytes() == CONTENT and len(server.requests) == request_count


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o077, 0o600)])
def test_cached_file_follows_umask(umask, mode, data_file):
    previous_umask = os.umask(umask)
    try:
        assert fetch(data_file).stat().st_mode & 0o777 == mode
    finally:
        os.umask(previous_umask)


def test_gzipped_file_is_verified_by_content(tmp_path):
    data_file = GzippedDataFile("a.gz", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())
    path = tmp_path / "a.gz"
    for level in (1, 9):
        path.write_bytes(gzip.compress(CONTENT, level))
        assert data_file.matches(path)
    for invalid in (gzip.compress(CONTENT + b"x"), gzip.compress(CONTENT)[:-20], CONTENT):
        path.write_bytes(invalid)
        assert not data_file.matches(path)


FILES = {f"{number:02}.pt": bytes([number]) * 100 for number in range(30)}


class SetHandler(Handler):
    """Serves `server.files` once the requests have passed `server.barrier`."""

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append(name)
        self.server.barrier.wait(timeout=20)
        body = self.server.files.get(name, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def file_set(server, cached):
    server.RequestHandlerClass = SetHandler
    server.socket.listen(64)  # a connection beyond the backlog is delayed by a second
    server.files = dict(FILES)
    server.barrier = threading.Barrier(1)
    digests = b"".join(hashlib.sha256(content).digest() for content in FILES.values())
    return FileSet("set", 3000, hashlib.sha256(digests).hexdigest(), f"{server.url}/public", tuple(FILES))


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_file_set_is_downloaded_concurrently_and_once(server, file_set, capsys):
    server.barrier = threading.Barrier(3)
    assert read_directory(fetch(file_set)) == read_directory(fetch(file_set)) == FILES
    assert sorted(server.requests) == list(FILES)
    assert "30 files of set" in capsys.readouterr().err


def test_interrupted_file_set_is_resumed(server, file_set, cached):
    del server.files["20.pt"]
    with pytest.raises(DataError, match=r"(?s)404.*next run fetches only those.*public/20\.pt"):
        fetch(file_set)
    downloaded = set(read_directory(cached.parent))
    assert len(downloaded) >= 20
    server.files = FILES
    server.requests.clear()
    assert read_directory(fetch(file_set)) == FILES
    assert set(server.requests) == set(FILES) - downloaded


def test_corrupt_file_set_is_replaced_and_other_files_are_kept(server, file_set, cached):
    server.files["07.pt"] = b"something else"
    with pytest.raises(DataError, match="checksum"):
        fetch(file_set)
    server.files = FILES
    directory = fetch(file_set)
    (directory / "03.pt").write_bytes(b"corrupt")
    (directory / "another cohort.pt").write_bytes(b"kept")
    with pytest.warns(DataWarning, match="checksum"):
        assert read_directory(fetch(file_set)) == FILES | {"another cohort.pt": b"kept"}


def test_mirror_directory_error_names_missing_file(server, file_set, tmp_path, monkeypatch):
    monkeypatch.setenv("MIL_DATA_MIRROR", str(tmp_path))
    (tmp_path / "set").mkdir()
    for name, content in FILES.items():
        (tmp_path / "set" / name).write_bytes(content)
    assert fetch(file_set) == tmp_path / "set"
    (tmp_path / "set/11.pt").unlink()
    with pytest.raises(DataError, match=r"11\.pt does not exist"):
        fetch(file_set)
    assert not server.requests


def test_file_set_keeps_subdirectories(server, cached):
    checksum = hashlib.sha256(hashlib.sha256(CONTENT).digest()).hexdigest()
    directory = fetch(FileSet("set/videos", len(CONTENT), checksum, f"{server.url}/public", ("class/a.npy",)))
    assert (directory / "class/a.npy").read_bytes() == CONTENT
    assert server.requests == ["/public/class/a.npy"]


def build_archive(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(f"repository-commit/{name}", content)
    return stream.getvalue()


@pytest.fixture
def archived_set(server, file_set):
    return replace(file_set, url=f"{server.url}/public/commit.zip")


def test_archive_is_downloaded_once_and_only_listed_files_are_extracted(server, archived_set):
    server.files = {"commit.zip": build_archive(FILES | {"README": b"not listed"})}
    assert read_directory(fetch(archived_set)) == read_directory(fetch(archived_set)) == FILES
    assert server.requests == ["commit.zip"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"not an archive", "is corrupt"),
        (build_archive({"00.pt": FILES["00.pt"]}), "does not contain the expected files"),
        (build_archive(FILES | {"00.pt": FILES["01.pt"]}), "wrong checksum"),
    ],
    ids=["not_zip", "incomplete", "modified"],
)
def test_invalid_archive_is_reported(server, archived_set, cached, body, message):
    server.files = {"commit.zip": body}
    with pytest.raises(DataError, match=f"(?s){message}.*commit.zip.*extract"):
        fetch(archived_set)
    assert not list(cached.parent.glob("*.pt"))


def test_mirror_url_serves_archived_set_as_files(server, archived_set, monkeypatch):
    monkeypatch.setenv("MIL_DATA_MIRROR", server.url)
    assert read_directory(fetch(archived_set)) == FILES
    assert sorted(server.requests) == list(FILES)
