"""Downloads name the program and wait for a busy server. Sleeps are recorded, not slept."""

import hashlib
import json
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

import aac
from aac.common.download import DownloadError, download, md5_fault, sha256_fault
from aac.common.errors import InputError
from aac.common.hub import copy_file, copy_model, find_model
from aac.config.registry import FETCHABLE
from tests.support import run_aac

AGENT = f"aac-sweep/{aac.__version__}"
CONTENT = bytes(range(256)) * 40
MD5 = hashlib.md5(CONTENT).hexdigest()
COMMIT = "a" * 40
MODEL = {"config.json": b'{"model_type": "bert"}', "model.safetensors": CONTENT, "vocab.txt": b"a"}
#: The server's clock is decades behind.
NOW = "Sun, 06 Nov 1994 08:49:37 GMT"


class Handler(BaseHTTPRequestHandler):
    """Serves `CONTENT` and a hub model. `server.script` first gives other responses, in order."""

    def do_GET(self):
        server, request = self.server, f"{self.command} {self.path}"
        with server.lock:  # the hub's client asks for several files at once
            server.requests.append((request, self.headers))
            step = server.script.pop(0) if server.script and server.applies_to in request else None
        status, headers, body = self.usual()
        if step == "break off":
            headers, body = {"Content-Length": len(body)}, body[:1000]
        elif step:
            (status, headers), body = step, b""
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def usual(self):
        if "/tree/" in self.path:
            files = [
                {"type": "file", "path": name, "size": len(body), "oid": self.etag(body)}
                for name, body in MODEL.items()
            ]
            return 200, {}, json.dumps(files).encode()
        if self.path.startswith("/api/"):
            return 200, {}, json.dumps({"id": "lab/model", "sha": COMMIT}).encode()
        if "/resolve/" in self.path:
            body = MODEL[self.path.rpartition("/")[2]]
            return 200, {"X-Repo-Commit": COMMIT, "ETag": self.etag(body)}, body
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        return 206 if start else 200, {}, CONTENT[start:]

    @staticmethod
    def etag(body):
        return hashlib.sha1(body).hexdigest()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.requests, httpd.script, httpd.applies_to = [], [], ""
        httpd.lock = threading.Lock()
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    slept = []
    clock = SimpleNamespace(sleep=slept.append, time=lambda: 2_000_000_000)
    monkeypatch.setattr("aac.common.rate_limits.time", clock)
    return slept


@pytest.fixture
def get(server, tmp_path):
    def run():
        download(f"{server.url}/file", tmp_path / "file", md5_fault(MD5))
        return (tmp_path / "file").read_bytes()

    return run


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "90"}, 90),
        ({"retry-after": "0"}, 1),
        ({"Retry-After": "Sun, 06 Nov 1994 08:51:37 GMT", "Date": NOW}, 120),
        ({"Retry-After": "Sunday, 06-Nov-94 08:51:37 GMT", "Date": NOW}, 120),
        ({"Retry-After": "Sun Nov  6 08:51:37 1994", "Date": NOW}, 120),
        ({"Retry-After": formatdate(2_000_000_045, usegmt=True)}, 45),
        ({"Retry-After": NOW}, 1),
        ({"Retry-After": "soon"}, 2),
        ({"Retry-After": "-5"}, 2),
        ({"Retry-After": "Sun, 06 Nov 99999 08:51:37 GMT"}, 2),
        ({}, 2),
    ],
)
def test_retry_after_is_honoured(server, get, waits, status, headers, seconds):
    server.script = [(status, headers)]
    assert get() == CONTENT and waits == [seconds]


def test_a_date_without_a_zone_is_in_gmt(server, get, waits, monkeypatch):
    server.script = [(429, {"Retry-After": "Sun Nov  6 08:51:37 1994", "Date": NOW})]
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "XXX-9")
            time.tzset()
            assert get() == CONTENT and waits == [120]
    finally:
        time.tzset()


def test_each_wait_is_announced(server, get, capsys):
    server.script = [(429, {"Retry-After": "90"}), (503, {})]
    get()
    assert capsys.readouterr().err.splitlines() == [
        "file: 127.0.0.1 answered 429 (Too Many Requests). Waiting 1 min 30 s, as it asks "
        "(retry 1 of 8).",
        "file: 127.0.0.1 answered 503 (Service Unavailable). Waiting 4 s (retry 2 of 8).",
    ]


@pytest.mark.parametrize(
    ("headers", "expected", "message"),
    [
        ({}, [2, 4, 8, 16, 32, 60, 60, 60], "still after 8 retries over 4 min 02 s"),
        ({"Retry-After": "86400"}, [], "a wait of 24 h 00 min would exceed the limit of 15 min"),
        ({"Retry-After": "400"}, [400, 400], "would exceed the limit of 15 min"),
    ],
)
def test_waiting_is_bounded_and_keeps_what_has_arrived(
    server, get, waits, headers, expected, message
):
    server.script = ["break off", *[(429, headers)] * 50]
    with pytest.raises(DownloadError, match=f"answered 429.*{message}"):
        get()
    assert waits == expected and len(server.requests) == 2 + len(expected)
    server.script = []
    assert get() == CONTENT and server.requests[-1][1]["Range"] == "bytes=1000-"


def test_the_name_and_the_range_survive_waits_and_redirects(server, get, waits):
    moved = (302, {"Location": f"{server.url}/mirror"})
    server.script = ["break off", *[moved, (429, {"Retry-After": "7"})] * 5, moved]
    assert get() == CONTENT and waits == [7] * 5
    assert [request for request, _ in server.requests[-2:]] == ["GET /file", "GET /mirror"]
    assert {headers["User-Agent"] for _, headers in server.requests} == {AGENT}
    assert {headers["Range"] for _, headers in server.requests[1:]} == {"bytes=1000-"}


@pytest.mark.parametrize("name", ["clotho", "cnn10", "spice", "fense"])
def test_every_fetch_names_the_program_and_waits(server, waits, tmp_path, monkeypatch, name):
    for source in ("CLOTHO", "PANNS", "CORENLP", "FENSE"):
        monkeypatch.setenv(f"AAC_{source}_URL", server.url)
    monkeypatch.setenv("AAC_CACHE", str(tmp_path))
    assert FETCHABLE["cnn10"].url.startswith(server.url)
    server.script = [(429, {"Retry-After": "60"}), (503, {"Retry-After": "7200"})]
    status, _, errors = run_aac("fetch", name)
    assert status == 1 and waits == [60] and "Waiting 1 min 00 s" in errors
    assert "a wait of 2 h 00 min" in errors and "Run the same command again to resume" in errors
    assert [headers["User-Agent"] for _, headers in server.requests] == [AGENT] * 2


@pytest.fixture
def hub(server, tmp_path, monkeypatch):
    """The real client, pointed at the server and an empty cache."""
    from huggingface_hub import close_session, constants

    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    close_session()  # a session keeps the proxies that it began with
    yield server
    close_session()


@pytest.mark.parametrize(
    "request_",
    ["GET /api/models", "/tree/", "HEAD /lab/", f"GET /lab/model/resolve/{COMMIT}/model"],
)
@pytest.mark.parametrize(
    ("response", "seconds"),
    [
        ((503, {"Retry-After": "Sun, 06 Nov 1994 08:51:37 GMT", "Date": NOW}), 120),
        ((429, {"RateLimit": '"api";r=0;t=55'}), 56),
    ],
)
def test_every_request_to_the_hub_is_named_and_waited_for(hub, waits, request_, response, seconds):
    hub.applies_to, hub.script = request_, [response]
    model = find_model("lab/model")
    assert waits == [seconds] and (model.folder / "model.safetensors").read_bytes() == CONTENT
    assert all(headers["User-Agent"].startswith(f"{AGENT};") for _, headers in hub.requests)


def test_the_hubs_progress_bars_are_off_only_during_a_download(hub, capsys):
    from huggingface_hub.utils import are_progress_bars_disabled, enable_progress_bars

    enable_progress_bars()
    find_model("lab/model")
    assert "\r" not in capsys.readouterr().err and not are_progress_bars_disabled()


def test_an_unreasonable_wait_for_the_hub_is_an_error_that_says_so(hub, waits, tmp_path):
    from huggingface_hub import get_session

    hub.script = [(429, {"Retry-After": "86400"})] * 3
    fault = sha256_fault(hashlib.sha256(b"a").hexdigest())
    with pytest.raises(InputError, match="a wait of 24 h"):
        find_model("lab/model")
    with pytest.raises(DownloadError, match="a wait of 24 h"):
        copy_model("lab/model", tmp_path / "copy")
    with pytest.raises(DownloadError, match="a wait of 24 h"):
        copy_file("lab/model", tmp_path / "vocab.txt", fault)
    hub.script = [(429, {"Retry-After": "3"})]
    copy_file("lab/model", tmp_path / "vocab.txt", fault)
    assert waits == [3] and (tmp_path / "vocab.txt").read_bytes() == b"a"
    assert get_session().event_hooks["response"] == []
