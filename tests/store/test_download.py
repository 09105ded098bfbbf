import hashlib
import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import py7zr
import pytest

from aac.common.download import DownloadError, download, md5_fault
from aac.common.errors import InputError
from aac.config.registry import FETCHABLE
from aac.data.layouts import clotho
from aac.data.loading import read_corpus
from aac.metrics import fense_models
from aac.metrics.corenlp import ARTIFACTS, JARS, find_corenlp
from tests.metrics.stand_in import empty_corenlp
from tests.support import run_aac

CONTENT = random.Random(0).randbytes(100_000)
MD5 = hashlib.md5(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers.get("Range")
        server.requests.append((self.path, asked))
        server.content = server.files.get(self.path[1:], server.content)
        start = int(asked[6:-1]) if asked and server.ranges else 0
        if server.content is None or start >= len(server.content):
            self.send_error(404 if server.content is None else 416)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(server.content) - start))
        self.end_headers()
        self.wfile.write(server.content[start : start + server.cut_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.content, httpd.ranges, httpd.cut_after, httpd.requests = CONTENT, True, 10**9, []
        httpd.files = {}
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture
def get(server, tmp_path):
    return lambda: download(server.url, tmp_path / "file", md5_fault(MD5))


def test_many_at_once_download_it_once(server, get, tmp_path):
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(lambda _: get(), range(6))) == 1
    assert len(server.requests) == 1 and (tmp_path / "file").read_bytes() == CONTENT


def test_a_broken_download_continues_where_it_stopped(server, get, tmp_path):
    server.cut_after = 15_000
    with pytest.raises(DownloadError, match="ended early"):
        get()
    assert not (tmp_path / "file").exists()
    assert get() and (tmp_path / "file").read_bytes() == CONTENT
    assert [asked for _, asked in server.requests[1:]] == [
        f"bytes={15_000 * n}-" for n in range(1, 7)
    ]


@pytest.mark.parametrize(
    ("part", "ranges"),
    [(CONTENT[:9], False), (b"something else", True), (CONTENT, True)],
    ids=["no ranges", "wrong start", "whole"],
)
def test_whatever_was_left_the_file_ends_up_right(server, get, tmp_path, part, ranges):
    (tmp_path / "file.part").write_bytes(part)
    server.ranges = ranges
    assert get() and (tmp_path / "file").read_bytes() == CONTENT


@pytest.mark.parametrize(("content", "cause"), [(b"a web page", "its MD5 is"), (None, "404")])
def test_a_wrong_answer_is_never_kept(server, get, tmp_path, content, cause):
    server.content = content
    with pytest.raises(DownloadError, match=cause):
        get()
    assert len(server.requests) == 1 and not list(tmp_path.glob("file")) + list(
        tmp_path.glob("*.part")
    )


def test_a_users_own_file_is_not_overwritten(get, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="Move it away"):
        get()


def test_aac_fetch(server, tmp_path, monkeypatch):
    monkeypatch.setenv("AAC_PANNS_URL", server.url)
    monkeypatch.setenv("AAC_CACHE", str(tmp_path))
    monkeypatch.setitem(FETCHABLE, "cnn10", replace(FETCHABLE["cnn10"], md5=MD5))
    assert "Cnn10_mAP=0.380.pth: 100% 100k/100k" in run_aac("fetch", "cnn10")[1]
    assert "already in" in run_aac("fetch", "cnn10")[1]
    assert server.requests == [("/Cnn10_mAP%3D0.380.pth", None)]
    assert (tmp_path / "Cnn10_mAP=0.380.pth").read_bytes() == CONTENT
    assert (run_aac("fetch", "cnn14")[0], run_aac("fetch", "cnn15")[0]) == (1, 2)


def test_convnext_is_fetched_by_its_own_name_and_is_not_one_of_panns(server, tmp_path, monkeypatch):
    name = "convnext_tiny_465mAP_BL_AC_70kit.pth"
    assert FETCHABLE["convnext_tiny"].url == f"https://zenodo.org/records/8020843/files/{name}"
    monkeypatch.setenv("AAC_PANNS_URL", server.url)
    monkeypatch.setenv("AAC_CACHE", str(tmp_path))
    assert run_aac("fetch", "convnext_tiny")[0] == 1 and not (tmp_path / name).exists()
    for encoder, spec in FETCHABLE.items():
        monkeypatch.setitem(FETCHABLE, encoder, replace(spec, md5=MD5))
    assert run_aac("fetch", "panns")[1].count("saved as") == 3 and not (tmp_path / name).exists()
    assert run_aac("fetch", "convnext_tiny")[0] == 0 and (tmp_path / name).read_bytes() == CONTENT


@pytest.fixture
def corenlp_archive(server, tmp_path, monkeypatch):
    monkeypatch.setenv("AAC_CORENLP_URL", server.url)
    monkeypatch.setenv("AAC_CACHE", str(tmp_path / "cache"))
    folder = empty_corenlp(tmp_path / "stanford-corenlp-full-2015-12-09")
    (folder / "joda-time.jar").write_text("not wanted")
    return Path(shutil.make_archive(folder, "zip", tmp_path, folder.name))


@pytest.mark.parametrize("source", ["download", "archive", "folder"])
def test_aac_fetch_spice(server, corenlp_archive, tmp_path, source):
    server.content, server.cut_after = corenlp_archive.read_bytes(), 400
    folder = corenlp_archive.with_suffix("")
    named = {"download": [], "archive": ["--from", corenlp_archive], "folder": ["--from", folder]}
    assert run_aac("fetch", "spice", *named[source])[0] == 0
    assert find_corenlp() == tmp_path / "cache" / "corenlp"
    kept = {file.name: file.read_bytes() for file in find_corenlp().glob("[!.]*")}
    assert kept == {name: (folder / name).read_bytes() for name in JARS}
    assert bool(server.requests) == (source == "download")
    assert "already in" in run_aac("fetch", "spice")[1]

    shutil.copy(find_corenlp() / JARS[0], find_corenlp() / JARS[1])
    assert "is saved in" in run_aac("fetch", "spice")[1]
    assert (find_corenlp() / JARS[1]).read_bytes() == kept[JARS[1]]


def test_a_wrong_corenlp_is_not_kept(server, corenlp_archive, tmp_path):
    status, _, errors = run_aac("fetch", "spice")
    assert status == 1 and "not a whole zip file" in errors and "--from" in errors
    status, _, errors = run_aac("fetch", "spice", "--from", tmp_path)
    assert status == 2 and "is not CoreNLP 3.6.0" in errors
    assert not list((tmp_path / "cache").rglob("*.jar"))


@pytest.fixture
def maven(server, corenlp_archive, tmp_path, monkeypatch):
    """An `mvn` that copies the jars of `corenlp_archive`, whose sums are then the pinned ones."""
    jars = corenlp_archive.with_suffix("")
    (tmp_path / "mvn").write_text(
        f"""#!/bin/sh
        for word; do case "$word" in
            -Dartifact=edu.stanford.nlp:stanford-corenlp:3.6.0:jar) jar={JARS[0]};;
            -Dartifact=edu.stanford.nlp:stanford-corenlp:3.6.0:jar:models) jar={JARS[1]};;
            -DoutputDirectory=*) folder="${{word#*=}}";;
        esac; done
        cp "{jars}/$jar" "$folder" || {{ echo "[ERROR] Could not find artifact $jar"; exit 1; }}
        """
    )
    (tmp_path / "mvn").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("AAC_CORENLP_URL")
    monkeypatch.setattr("aac.metrics.corenlp.STANFORD_URL", server.url)
    for name in JARS:
        sha256 = hashlib.sha256((jars / name).read_bytes()).hexdigest()
        monkeypatch.setitem(ARTIFACTS, name, (ARTIFACTS[name][0], sha256))
    return jars


def test_aac_fetch_spice_asks_maven(server, maven):
    assert run_aac("fetch", "spice")[0] == 0 and not server.requests
    kept = {file.name: file.read_bytes() for file in find_corenlp().iterdir()}
    for record in (".lock", ".sha256"):
        kept.pop(record, None)
    assert kept == {name: (maven / name).read_bytes() for name in JARS}


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "Could not find artifact"), (b"other", "its SHA-256 is")]
)
def test_what_maven_refuses_or_gets_wrong_is_not_kept(server, maven, tmp_path, content, cause):
    (maven / JARS[1]).unlink()
    if content:
        (maven / JARS[1]).write_bytes(content)
    status, _, errors = run_aac("fetch", "spice")
    assert status == 1 and cause in errors and "--from" in errors and not server.requests
    assert [file.name for file in (tmp_path / "cache").rglob("*.jar")] == [JARS[0]]


def test_without_maven_the_archive_is_downloaded(server, maven, corenlp_archive, monkeypatch):
    server.content = corenlp_archive.read_bytes()
    monkeypatch.setenv("PATH", str(maven))
    assert run_aac("fetch", "spice")[0] == 0 and server.requests and find_corenlp()


@pytest.fixture
def published_fense(server, made_up_fense, tmp_path, monkeypatch):
    """An empty cache, and the made-up models on the server and in a mock of the hub."""
    source = made_up_fense.folder
    server.content = (source / fense_models.CHECKPOINT).read_bytes()
    hub = {
        "sentence-transformers/paraphrase-TinyBERT-L6-v2": source / "paraphrase-TinyBERT-L6-v2",
        "google-bert/bert-base-uncased": source,
    }

    def on_hub(name, file="", **_):
        if name not in hub:
            raise OSError(name)
        return hub[name] / file

    monkeypatch.setattr("huggingface_hub.snapshot_download", on_hub)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", on_hub)
    monkeypatch.setenv("AAC_FENSE_URL", server.url)
    monkeypatch.setenv("AAC_CACHE", str(tmp_path))
    return hub


def test_aac_fetch_fense_continues_and_gives_both_models(server, published_fense):
    sentences = published_fense.pop(fense_models.SENTENCE_MODEL)
    status, _, errors = run_aac("fetch", "fense")
    assert status == 1 and "TinyBERT-L6-v2 could not be downloaded" in errors
    assert list(fense_models.find_fense().lacking(["fense", "fer"])) == ["fense"]
    published_fense[fense_models.SENTENCE_MODEL] = sentences
    assert "saved in" in run_aac("fetch", "fense")[1]
    assert not fense_models.find_fense().lacking(["fense", "fer"])
    assert "already in" in run_aac("fetch", "fense")[1] and len(server.requests) == 1


@pytest.mark.parametrize("wrong", ["CHECKPOINT", "VOCABULARY"])
def test_a_wrong_file_of_fenses_is_not_kept(published_fense, tmp_path, monkeypatch, wrong):
    monkeypatch.setattr(fense_models, f"{wrong}_SHA256", "0" * 64)
    status, _, errors = run_aac("fetch", "fense")
    assert status == 1 and "its SHA-256 is" in errors
    assert not (tmp_path / "fense" / getattr(fense_models, wrong)).exists()


def test_aac_fetch_clotho_continues_and_gives_the_corpus(
    server, corpus, corpus_folder, tmp_path, monkeypatch
):
    for split, name in clotho.FOLDERS.items():
        with py7zr.SevenZipFile(tmp_path / name, "w") as archive:
            archive.writeall(corpus_folder / name, name)
        table = clotho.table_name(split)
        server.files[clotho.archive_name(split)] = (tmp_path / name).read_bytes()
        server.files[table] = (corpus_folder / table).read_bytes()
        clip = getattr(corpus, split).clips[0].name
        server.files[clotho.metadata_name(split)] = f"file_name,sound_id\n{clip},{name}1\n".encode()
    for name, content in server.files.items():
        monkeypatch.setitem(clotho.MD5, name, hashlib.md5(content).hexdigest())
    monkeypatch.setenv("AAC_CLOTHO_URL", server.url)
    command = ["fetch", "clotho", "--to", folder := tmp_path / "my clotho"]

    server.cut_after = 10_000
    assert run_aac(*command)[0] == 1 and not (folder / "development").exists()
    server.cut_after, server.requests = 10**9, []
    status, out, _ = run_aac(*command)
    assert server.requests[0] == ("/clotho_audio_development.7z", "bytes=40000-")
    assert status == 0 and f"--data '{folder}'" in out
    assert read_corpus(folder).digest == corpus.digest and not list(folder.rglob("*.7z"))
    assert read_corpus(folder).test.clips[0].sources == ("sound_id:evaluation1",)
    server.requests = []
    assert run_aac(*command)[0] == 0 and not server.requests
    min((folder / "validation").iterdir()).unlink()
    assert run_aac(*command)[0] == 0 and read_corpus(folder).digest == corpus.digest


def test_clothos_sums_are_those_of_the_official_tables(reference_data):
    for table in (name for name in clotho.MD5 if name.endswith(".csv")):
        assert md5_fault(clotho.MD5[table])(reference_data("clotho") / table) is None
