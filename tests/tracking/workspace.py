"""A stand-in for a Databricks workspace: its rules, in front of a real `mlflow server`."""

import json
import posixpath
from urllib.parse import parse_qsl, urlsplit

from tests.tracking.stores import forward

USER, TOKEN = "o'neil_a@example.org", "dapi-zebra-gallop"
API = "/api/2.0"


def refusal(status, code, message):
    return status, json.dumps({"error_code": code, "message": message}).encode()


def reply(content):
    return 200, json.dumps(content).encode()


class Workspace:
    """Call it with a request of `http_server`."""

    def __init__(self, mlflow_port):
        self._mlflow_port = mlflow_port
        self.folders = {"/Shared", f"/Users/{USER}"}
        #: By run, then by name.
        self.files = {}
        self.paths = []

    def __call__(self, request):
        url = urlsplit(request.path)
        self.paths.append(url.path)
        given = dict(parse_qsl(url.query))
        if url.path.startswith("/signed/"):  # cloud storage, which needs no token
            run, name = url.path.split("/", 3)[2:]
            self.files.setdefault(run, {})[name] = request.body
            return reply({})
        if not url.path.startswith(API):
            return refusal(404, "NOT_FOUND", "Not found")
        if (token := request.headers.get("Authorization")) != f"Bearer {TOKEN}":
            return refusal(403, "PERMISSION_DENIED", f"Invalid access token: {token}")
        given |= json.loads(request.body or "{}")
        answer = self._answer(url.path.removeprefix(API), given, request)
        return answer or forward(request, self._mlflow_port)

    def _answer(self, path, given, request):
        match path:
            case "/preview/scim/v2/Me":
                return reply({"userName": USER})
            case "/workspace/mkdirs":
                if not given["path"].startswith(("/Shared", f"/Users/{USER}")):
                    return refusal(400, "DIRECTORY_PROTECTED", "Folder Users is protected")
                self.folders.add(given["path"])
                return reply({})
            case "/mlflow/experiments/get-by-name":
                return self._check_name(given["experiment_name"])
            case "/mlflow/experiments/create":
                return self._check_name(given["name"]) or self._create(given, request)
            case "/mlflow/runs/create" | "/mlflow/runs/log-batch":
                return self._check_sizes(given, request)
            case "/mlflow/artifacts/credentials-for-write":
                base = f"http://{request.headers['Host']}/signed/{given['run_id']}"
                infos = [
                    {"signed_uri": f"{base}/{name}", "type": "AWS_PRESIGNED_URL"}
                    for name in given["path"]
                ]
                return reply({"credential_infos": infos})
            case "/mlflow/artifacts/list":
                return self._list(self.files.get(given["run_id"], {}), given.get("path", ""))
        return None

    def _list(self, held, folder):
        own = [name for name in held if posixpath.dirname(name) == folder]
        inner = set() if folder else set(map(posixpath.dirname, held)) - {""}
        files = [{"path": name, "file_size": len(held[name])} for name in own]
        return reply({"files": files + [{"path": name, "is_dir": True} for name in inner]})

    def _check_name(self, name):
        if name.startswith("/"):
            return None
        rule = "An experiment name must be an absolute path within the Databricks workspace"
        return refusal(400, "INVALID_PARAMETER_VALUE", rule)

    def _create(self, given, request):
        if posixpath.dirname(given["name"]) not in self.folders:
            return refusal(404, "RESOURCE_DOES_NOT_EXIST", "Parent directory does not exist")
        location = given.setdefault("artifact_location", "dbfs:/databricks/mlflow-tracking/1")
        if not location.startswith("dbfs:"):
            return refusal(400, "INVALID_PARAMETER_VALUE", "Invalid artifact location")
        request.body = json.dumps(given).encode()
        request.headers.replace_header("Content-Length", str(len(request.body)))
        return None

    def _check_sizes(self, given, request):
        """The limits that MLflow's REST API guarantees of every store."""
        tags, params, metrics = (given.get(kind, []) for kind in ("tags", "params", "metrics"))
        if (
            len(request.body) > 10**6
            or max(len(tags), len(params)) > 100
            or len(tags + params + metrics) > 1000
            or any(len(tag["value"].encode()) > 5000 for tag in tags)
            or any(len(param["value"].encode()) > 6000 for param in params)
        ):
            return refusal(400, "INVALID_PARAMETER_VALUE", "A limit is exceeded")
        return None
