"""MLflow's real client and the Databricks SDK, against a stand-in on loopback."""

import dataclasses
import logging
import os
import shutil
import socket
import threading

import pytest

from aac.cli.doctor import _mlflow
from aac.common.errors import InputError
from aac.reports.csv_files import FILES
from aac.tracking import databricks
from aac.tracking.backend import Backend
from aac.tracking.follower import Follower, attach_report
from aac.tracking.reader import MirrorReader
from aac.tracking.timeouts import Limits
from tests.end_to_end.shell import Shell, free_port
from tests.reports.made_up import report
from tests.support import mlflow_runs, quick_plan, run_aac
from tests.tracking.stores import contents, http_server, mirror, mlflow_server
from tests.tracking.test_faults import Training
from tests.tracking.workspace import TOKEN, USER, Workspace, refusal

HOME = f"/Users/{USER}/aac-sweep"


@pytest.fixture(autouse=True)
def profiles(tmp_path, monkeypatch):
    """The file of profiles. The SDK may use only a token, and nothing may leave loopback."""
    environment, tried = dict(os.environ), []
    for name in environment:
        if "DATABRICKS" in name or name.startswith(("ARM_", "GOOGLE_")) or "proxy" in name.lower():
            del os.environ[name]
    (file := tmp_path / "databrickscfg").touch()
    os.environ.update(DATABRICKS_CONFIG_FILE=str(file), DATABRICKS_AUTH_TYPE="pat")
    resolve = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            tried.append(host)
            raise socket.gaierror(f"{host} is not on loopback")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield file
    os.environ.clear()
    os.environ.update(environment)
    assert tried == []


@pytest.fixture(scope="module")
def mlflow_port(finished, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("served"), free_port()
    shutil.copy(finished / "mlflow.db", folder)
    with mlflow_server(Shell(folder), folder, port):
        yield port


def sign_in(port, token=TOKEN):
    os.environ.update(DATABRICKS_HOST=f"http://127.0.0.1:{port}", DATABRICKS_TOKEN=token)
    os.environ["MLFLOW_TRACKING_URI"] = "databricks"


@pytest.fixture
def workspace(mlflow_port):
    with http_server(stand_in := Workspace(mlflow_port)) as stand_in.port:
        yield stand_in


def saved_plan(root, corpus, name="study"):
    manifest = quick_plan(root, corpus, {"lambda": [0]}, name=name).manifest
    manifest.save(root)
    return manifest


@pytest.mark.slow
def test_a_sweep_goes_to_the_users_folder_and_its_report_comes_back(
    root, corpus, workspace, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("aac.reports.publish._write_pictures", lambda *_: None)
    manifest = saved_plan(root, corpus)
    printed = report(capsys, "--root", root)
    mirror(root, manifest)
    expected = contents(root)
    sign_in(workspace.port)
    client = Backend(root).client()
    with pytest.raises(Exception, match="must be an absolute path"):
        client.create_experiment("study")
    assert _mlflow(Backend(root)).state == "ok" and HOME not in workspace.folders

    assert Follower(root, manifest, pytest.fail).close()
    assert attach_report(root, manifest, pytest.fail) == ""  # it has no link
    assert (
        contents(root, f"{HOME}/study") == expected and "report.md" in expected["report"]["files"]
    )
    workspace.files.clear()
    workspace.paths.clear()
    assert run_aac("sync", "--root", root) == (0, "study: up to date\n", "")
    assert contents(root, f"{HOME}/study") == expected
    assert not [path for path in workspace.paths if path.endswith("/create")]

    # A colleague's sweep of the same name, in a folder that the search's pattern matches too.
    theirs = f"/Users/{USER.replace(chr(39), '_')}/aac-sweep"
    workspace.folders.add(theirs)
    tags = {"aac.key": "report", "aac.family": "report"}
    client.create_run(client.create_experiment(f"{theirs}/study"), tags=tags)
    folders = shutil.move(root / "reports" / "study", tmp_path / "folders")
    shutil.rmtree(root)
    del os.environ["MLFLOW_TRACKING_URI"]
    read = report(capsys, "study", "--tracking-uri", "databricks", "--out", tmp_path / "read")
    assert read.partition("Report: ")[0] == printed.partition("Report: ")[0]
    for name in FILES:
        assert (tmp_path / "read" / name).read_bytes() == (folders / name).read_bytes()


@pytest.mark.slow
def test_a_profile_and_a_named_folder_send_nothing_to_the_default_workspace(
    root, corpus, workspace, profiles, mlflow_port
):
    manifest = saved_plan(root, corpus)
    (only,) = manifest.configurations
    oversized = dataclasses.replace(only, name="λ" * 3000)  # 6000 bytes in a tag
    dataclasses.replace(manifest, configurations=[oversized]).save(root)
    killed = Training(root, corpus, "killed").manifest
    with http_server(default := Workspace(mlflow_port)) as port:
        profiles.write_text(
            f"[DEFAULT]\nhost = http://127.0.0.1:{port}\ntoken = {TOKEN}\n"
            f"[lab]\nhost = http://127.0.0.1:{workspace.port}\ntoken = {TOKEN}\n"
        )
        os.environ["AAC_DATABRICKS_FOLDER"] = "/Workspace/Shared//audio lab/"
        os.environ["MLFLOW_TRACKING_URI"] = "databricks://lab"
        mirror(root, killed, running=True)
        assert Follower(root, quick_plan(root, corpus, {"lambda": [2]}).manifest, print).close()
        runs = mlflow_runs(root, "/Shared/audio lab/killed")
        assert {run.info.status for run in runs.values()} == {"FINISHED", "KILLED"}
        assert run_aac("sync", "--root", root)[0] == 0
        assert sorted(map(len, workspace.files.values())) == [4, 4]
        del os.environ["MLFLOW_TRACKING_URI"]
        sweeps = MirrorReader("databricks://lab").sweeps([])
        assert [sweep.manifest.name for sweep in sweeps] == ["killed", "study"]
        os.environ["AAC_DATABRICKS_FOLDER"] = "/Shared"
        with pytest.raises(InputError, match=r"in /Shared; AAC_DATABRICKS_FOLDER.*holds no sweep"):
            MirrorReader("databricks://lab").sweeps([])
    assert default.paths == [] and not [path for path in workspace.paths if "scim" in path]


@pytest.fixture(scope="module")
def manifest(finished, corpus):
    return quick_plan(finished, corpus, {"lambda": [0]}).manifest


def complaints(root, manifest):
    """What a sweep, `aac sync`, `aac doctor` and `--tracking-uri` say."""
    manifest.save(root)
    said = []
    Follower(root, manifest, said.append).close()
    status, _, errors = run_aac("sync", "--root", root)
    finding = _mlflow(Backend(root))
    with pytest.raises(InputError) as error:
        MirrorReader(os.environ["MLFLOW_TRACKING_URI"]).sweeps([])
    assert status and finding.state == "broken"
    return [said[-1], errors, finding.text, str(error.value)]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["variable", "profile"])
def test_a_refused_token_is_reported_and_never_shown(
    manifest, tmp_path, profiles, caplog, capfd, source
):
    caplog.set_level(logging.DEBUG)
    with http_server(Workspace(None)) as port:
        if source == "variable":
            sign_in(port, "dapi-quagga-spots")
        else:
            profiles.write_text(f"[lab]\nhost = http://127.0.0.1:{port}\ntoken = dapi-okapi-spots")
            os.environ["MLFLOW_TRACKING_URI"] = "databricks://lab"
        said = complaints(tmp_path, manifest)
    assert all("Invalid access token" in message for message in said)
    assert all("DATABRICKS_TOKEN" in message for message in said[1:])
    assert "spots" not in "\n".join([*said, caplog.text, *capfd.readouterr()])


@pytest.mark.slow
def test_without_credentials_every_command_says_where_they_go(manifest, tmp_path):
    os.environ["MLFLOW_TRACKING_URI"] = "databricks"
    said = complaints(tmp_path, manifest)
    assert "credential" in said[0]
    assert all("DATABRICKS_HOST" in message and "server" not in message for message in said[1:])


@pytest.mark.slow
def test_a_workspace_that_does_not_answer_is_given_up_on(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(databricks, "_FIRST_CONTACT", Limits(silence=0.2, waiting=300))
    manifest.save(tmp_path)
    released, before = threading.Event(), set(threading.enumerate())
    with http_server(lambda _: released.wait(300) and refusal(404, "NOT_FOUND", "")) as port:
        sign_in(port)
        status, _, errors = run_aac("sync", "--root", tmp_path)
        released.set()
        for thread in set(threading.enumerate()) - before:
            if thread.name == "mlflow":
                thread.join()
    assert status == 1 and "no answer for 0.2 s" in errors


@pytest.mark.parametrize(
    ("uri", "folder", "remedy"),
    [
        ("databricks", "aac-sweep", "must be the absolute path of a folder"),
        ("databricks", "/Workspace/", "must be the absolute path of a folder"),
        ("databricks://", "", "write databricks or databricks://PROFILE"),
        ("databricks:/lab", "", "write databricks or databricks://PROFILE"),
        ("databricks://lab/Users/me/study", "", "a folder in AAC_DATABRICKS_FOLDER"),
    ],
)
def test_a_wrong_uri_or_folder_is_named(manifest, tmp_path, uri, folder, remedy):
    os.environ.update(MLFLOW_TRACKING_URI=uri, AAC_DATABRICKS_FOLDER=folder)
    assert all(remedy in message for message in complaints(tmp_path, manifest))
