"""What a store holds, and servers that misbehave."""

import http.client
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

from aac.tracking.backend import Backend
from aac.tracking.mirror import Mirror
from tests.end_to_end.shell import wait_for
from tests.support import mlflow_runs


def contents(root, sweep="study"):
    """All that must be the same in any two mirrors of one root, with every metric point."""
    client, runs = Backend(root).client(), mlflow_runs(root, sweep)
    names = {run.info.run_id: name for name, run in runs.items()}
    return {
        name: {
            "status": run.info.status,
            "params": run.data.params,
            "parent": names.get(run.data.tags.get("mlflow.parentRunId")),
            "tags": {
                tag: value
                for tag, value in run.data.tags.items()
                if not tag.startswith(("mlflow.", "aac.plan"))
            },
            "points": sorted(
                (metric, point.step, point.value)
                for metric in run.data.metrics
                for point in client.get_metric_history(run.info.run_id, metric)
            ),
            "files": files_of(root, run),
        }
        for name, run in runs.items()
    }


def files_of(root, run):
    return {f.path: f.file_size for f in Backend(root).client().list_artifacts(run.info.run_id)}


def statuses(root, sweep="study"):
    return {run.info.status for run in mlflow_runs(root, sweep).values()}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def silent_server():
    """The port of a server that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening.getsockname()[1]


@contextmanager
def http_server(answer):
    """The port of a server whose `answer(request)` gives a status and a body, or None for none."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if reply := answer(self):
                self.send_response(reply[0])
                self.send_header("Content-Length", str(len(reply[1])))
                self.end_headers()
                self.wfile.write(reply[1])

        do_GET = do_POST = do_PUT = handle_any

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def forward(request, port):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    headers = {name: value for name, value in request.headers.items() if name != "Host"}
    connection.request(request.command, request.path, request.body, headers)
    with connection.getresponse() as response:
        return response.status, response.read()


@contextmanager
def mlflow_server(shell, folder, port):
    """A real `mlflow server` on `folder`'s database, in a process group of its own."""

    def is_up():
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=60):
            return True

    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", "1"]
    command += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    command += ["--artifacts-destination", folder / "files"]
    with shell.start(*command, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as server:
        wait_for(is_up, server)
        yield server


def mirror(root, manifest, only=None, running=False):
    Mirror(Backend(root), manifest).update(only, running, thorough=True)
