"""The three commands of daily use, exactly as typed, on a real Ray head and MLflow store."""

import ipaddress
import json
import statistics
import urllib.error
import urllib.request
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
from scipy import stats

from aac.metrics.scorer import lacking_here
from tests.end_to_end.shell import Shell, all_ended, descendants, free_port, wait_for
from tests.support import QUICK, mlflow_runs, quick_job, read_csv, run_in_process, tensors_of

SUBMIT = ["ray", "job", "submit", "--", "python", "sweeps/grid_m_lambda.py"]
NAME = "grid_m_lambda-synthetic-tiny"


def fetch(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=120) as answer:
        return answer.read().decode()


@pytest.fixture(scope="module")
def session(tmp_path_factory, corpus_folder):
    """Submit the sweep twice to a head with one pretend GPU, then stop the head."""
    shell = Shell(tmp_path_factory.mktemp("user"))
    settings = "".join(f"{key} = {value}\n" for key, value in QUICK.items())
    (shell.folder / "aac.toml").write_text(
        f"data = '{corpus_folder}'\nsize = 'tiny'\ngpus_per_trial = 0.5\n"
        f"[set]\nm = 4\nlambda = [0, 0.5, 1]\n{settings}"
    )
    shell.environment |= {"CUDA_VISIBLE_DEVICES": "99", "AAC_PRETEND_GPUS": "1"}
    seen = SimpleNamespace(shell=shell, root=shell.folder, workers=set(), addresses=set())
    with shell.head("--num-gpus=1") as head:
        with shell.start(*SUBMIT) as job:
            wait_for(lambda: watch(head, seen) or job.poll() is not None, head)
            assert job.returncode == 0, job.output()
            seen.first = job.output()
        seen.markers = markers(seen.root)
        seen.second = shell.run(*SUBMIT)
        refusal = ["python", "sweeps/grid_fusion.py", "--gpus-per-trial", "2"]
        seen.refusal = shell.run(*refusal, status=2, RAY_ADDRESS=head.address)
        dashboard = head.output().partition("RAY_API_SERVER_ADDRESS='")[2].partition("'")[0]
        with pytest.raises(urllib.error.HTTPError) as denied:
            fetch(f"{dashboard}/api/jobs/")
        seen.denied, family = denied.value.code, descendants(head)
        head.terminate()
        seen.stopped = head.wait(120) == 0 and all_ended(family)
        seen.head = head.output()
    return seen


def watch(head, seen):
    for process in descendants(head):
        with suppress(psutil.Error):
            if "ImplicitFunc" in " ".join(process.cmdline()):
                seen.workers.add(process.pid)
            for connection in process.net_connections():
                seen.addresses |= {end.ip for end in (connection.laddr, connection.raddr) if end}
    psutil.wait_procs([psutil.Process(head.pid)], timeout=0.5)


def markers(root):
    return {path: path.read_bytes() for path in (root / "runs").rglob("step.json")}


def runs_of(session):
    return read_csv(session.root / "reports" / NAME / "runs.csv")


def test_the_job_runs_every_trial_and_logs_without_rays_noise(session):
    log = session.first[session.first.index(f"sweep   {NAME}") : session.first.index("Report: ")]
    assert "9 trials: 0 done, 9 to run" in log and "[9/9]" in log and " left\n" in log
    assert "1 CPU and 0.5 GPU per trial, 2 at once" in log
    assert log.count("has AAC_PRETEND_GPUS=1, so its GPUs are simulated") == 1
    assert not [noise for noise in ("INFO", "WARNING", "pid=", "\x1b", "\r") if noise in log]
    assert [run["state"] for run in runs_of(session)] == ["done"] * 9
    assert all(bool(run["meteor"]) != ("meteor" in lacking_here()) for run in runs_of(session))


def test_steps_and_workers_are_shared(session):
    stored = [
        len(list((session.root / "runs" / s).iterdir())) for s in ("features", "proxy", "train")
    ]
    assert stored == [3, 3, 9]
    features, proxies = (
        max(marker.stat().st_mtime for marker in session.root.glob(f"runs/{stage}/*/step.json"))
        for stage in ("features", "proxy")
    )
    # A sweep that must wait for its features gives the GPU back, and starts its workers again.
    starts = 2 if features > proxies - 1 else 1
    assert 1 <= len(session.workers) <= 2 * starts


def test_the_same_command_again_trains_nothing(session):
    assert "9 trials: 9 done, 0 to run" in session.second
    assert markers(session.root) == session.markers


def test_more_gpus_than_any_node_has_is_refused(session):
    assert "more than any node has (1)" in session.refusal and "Traceback" not in session.refusal


def test_the_head_is_private_and_stops_whole(session):
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in session.addresses]
    assert addresses and [ip for ip in addresses if not ip.is_loopback] == []
    assert session.denied in (401, 403) and session.stopped
    token = (session.shell.home / ".ray" / "auth_token").read_text().strip()
    assert token not in session.head + session.first
    assert not (session.shell.home / "ray_bootstrap_config.yaml").exists()


def test_a_seed_repeats_bit_for_bit_outside_ray(session, tmp_path, corpus):
    last = runs_of(session)[-1]  # by then its worker had run other trials
    job = quick_job(tmp_path, corpus, {"m": 4, "lambda": last["lambda"]}, int(last["seed"]))
    run_in_process(job)
    inside, outside = session.root / last["run_dir"], job.decoding.training.step.folder
    assert tensors_of(inside / "weights.safetensors") == tensors_of(outside / "weights.safetensors")
    captions = (job.decoding.step.folder / "captions_test.csv").relative_to(outside)
    assert read_csv(inside / captions) == read_csv(outside / captions)


def test_the_tables_command(session):
    folder = session.root / "reports" / NAME
    (folder / "report.md").unlink()
    printed = session.shell.run("python", "-m", "aac.reports.tables")
    scores = {}
    for run in runs_of(session):
        scores.setdefault(run["config"], []).append(float(run["cider_d"]))
    for text in (printed, (folder / "report.md").read_text(encoding="utf-8")):
        assert "synthetic data, tiny size" in text and "Student's t-test" in text
        for values in scores.values():
            assert f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}" in text
    pairs = [pair for pair in read_csv(folder / "ttest.csv") if pair["metric"] == "cider_d"]
    expected = [stats.ttest_ind(scores[pair["a"]], scores[pair["b"]]).pvalue for pair in pairs]
    assert len(pairs) == 3 and [float(pair["p"]) for pair in pairs] == pytest.approx(expected)


def test_the_tables_commands_flags(session, tmp_path):
    tables = ["python", "-m", "aac.reports.tables"]
    flags = ["--out", tmp_path, "--test", "welch", "--metric", "bleu_1", "--baseline", "lambda=1"]
    flags += ["--bootstrap", "200", "--all"]
    printed = session.shell.run(*tables, NAME, *flags)
    assert "Welch's t-test on BLEU-1" in printed and "lambda=1 (baseline)" in printed
    # An interval is given only where the stored references give back each run's own score.
    resampled = {
        row["metric"] for row in read_csv(tmp_path / "baseline.csv") if row["bootstrap_low"]
    }
    assert resampled >= {"bleu_1", "bleu_4", "rouge_l", "cider_d"}
    assert f"Did you mean '{NAME}'" in session.shell.run(*tables, "grid_m_lambda", status=2)
    assert "There is no sweep" in session.shell.run(*tables, "--root", tmp_path, status=2)


def test_mlflow_ui_shows_the_runs_and_is_enough_for_the_tables(session, tmp_path):
    port = free_port()
    base = f"http://127.0.0.1:{port}"
    small = {"MLFLOW_WORKERS": "1", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def is_up():
        with suppress(OSError):
            return fetch(f"{base}/health")

    with session.shell.start("mlflow", "ui", MLFLOW_PORT=str(port), **small) as server:
        wait_for(is_up, server)
        found = fetch(f"{base}/api/2.0/mlflow/experiments/get-by-name?experiment_name={NAME}")
        search = {"experiment_ids": [json.loads(found)["experiment"]["experiment_id"]]}
        runs = json.loads(fetch(f"{base}/api/2.0/mlflow/runs/search", search))["runs"]
        assert [run["info"]["status"] for run in runs] == ["FINISHED"] * (3 + 9 + 1)
        child = next(run["info"] for run in runs if run["info"]["run_name"] == "seed 0: lambda=0")
        captions = fetch(f"{base}/get-artifact?run_id={child['run_id']}&path=captions_test.csv")
        whole = next(run["info"] for run in runs if run["info"]["run_name"] == "report")
        page = fetch(f"{base}/get-artifact?run_id={whole['run_id']}&path=report.html")
        tables = ["python", "-m", "aac.reports.tables"]
        session.shell.run(*tables, "--tracking-uri", base, "--root", tmp_path / "laptop")
    session.shell.run(*tables, "--out", tmp_path / "cluster")
    for name in ("runs.csv", "report.md"):
        served = tmp_path / "laptop" / "reports" / NAME / name
        assert served.read_bytes() == (tmp_path / "cluster" / name).read_bytes()
    assert page.partition("Sample clips</h2>")[2].count("data:audio/mpeg") == 6
    assert 'id="learning-curves"' in page
    (stored,) = (session.root / runs_of(session)[0]["run_dir"]).rglob("captions_test.csv")
    assert captions == stored.read_text()


def test_sync_rebuilds_mlflow_elsewhere_from_the_run_folders(session, tmp_path, monkeypatch):
    def contents():
        runs = mlflow_runs(session.root, NAME)
        return {name: (run.data.metrics, run.data.params) for name, run in runs.items()}

    before, uri = contents(), f"sqlite:///{tmp_path / 'other.db'}"
    session.shell.run("aac", "sync", MLFLOW_TRACKING_URI=uri)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert contents() == before
