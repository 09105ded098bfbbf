"""The manifests against Kubernetes' own schemas, and against each other. None of them is run."""

import copy
import os
import re
import shlex
import subprocess
import tomllib
from urllib.parse import urlsplit

import kubernetes_validate
import pytest
import sqlalchemy
import yaml
from packaging.requirements import Requirement

from aac.common.process_state import NO_REPORTING
from aac.config.flags import make_parser
from aac.execution.ray.isolation import LOOPBACK, SEVERAL_MACHINES
from tests.support import PROJECT

FOLDER = PROJECT / "cluster" / "kubernetes"
OBJECTS = {
    (each["kind"], each["metadata"]["name"]): each
    for file in sorted(FOLDER.glob("*.yaml"))
    for each in yaml.safe_load_all(file.read_text())
}
JOB = OBJECTS["RayJob", "aac-sweep"]["spec"]
CLUSTER = JOB["rayClusterSpec"]
GROUPS = [CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"]]
RAY_PODS = [group["template"] for group in GROUPS]
MLFLOW = OBJECTS["Deployment", "aac-mlflow"]["spec"]["template"]
POSTGRES = OBJECTS["StatefulSet", "aac-postgres"]["spec"]["template"]
DOCKERFILE = (FOLDER / "Dockerfile").read_text().replace("\\\n", " ")

# test_rayjob.py checks the RayJob against KubeRay's schema. Its pods are Kubernetes' own.
CHECKED = [each for (kind, _), each in OBJECTS.items() if kind != "RayJob"]
CHECKED += [{"apiVersion": "v1", "kind": "Pod", **pod} for pod in RAY_PODS]


def validate(manifest):
    return kubernetes_validate.validate(manifest, "1.33", strict=True)


def container(pod):
    (only,) = pod["spec"]["containers"]
    return only


def variables(pod):
    return {
        each["name"]: each.get("value", each.get("valueFrom")) for each in container(pod)["env"]
    }


def selects(selector, pod):
    return selector.items() <= pod["metadata"]["labels"].items()


def instructions(name):
    return [shlex.split(words) for words in re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)]


@pytest.mark.parametrize("manifest", CHECKED, ids=lambda each: each["kind"])
def test_a_manifest_fits_its_schema(manifest):
    assert validate(manifest) == "1.33"


@pytest.mark.parametrize(
    "fault", [{"volumeMount": []}, {"env": [{"name": "A", "value": 1}]}, {"ports": [{"name": "a"}]}]
)
def test_a_wrong_key_a_wrong_type_and_a_missing_key_are_found(fault):
    pod = copy.deepcopy(CHECKED[-1])
    container(pod).update(fault)
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(pod)


def test_the_job_is_a_sweep_on_gpus_behind_a_token():
    python, sweep, *flags = shlex.split(JOB["entrypoint"])
    assert python == "python" and (PROJECT / sweep).is_file()
    assert make_parser().parse(flags).data[0].startswith("/shared/")
    assert f"ray=={CLUSTER['rayVersion']}\n" in (PROJECT / "constraints.txt").read_text()
    assert CLUSTER["authOptions"] == {"mode": "token"}
    for group in GROUPS:
        given = group["rayStartParams"]
        assert all(isinstance(value, str) for value in given.values())
        source = variables(group["template"])[given["node-ip-address"].removeprefix("$")]
        assert source == {"fieldRef": {"fieldPath": "status.podIP"}}
    assert int(container(RAY_PODS[1])["resources"]["limits"]["nvidia.com/gpu"]) > 0


def test_every_ray_pod_has_the_root_and_the_caches_on_one_shared_volume():
    for pod in RAY_PODS:
        (volume,), (mount,) = pod["spec"]["volumes"], container(pod)["volumeMounts"]
        claim = OBJECTS["PersistentVolumeClaim", volume["persistentVolumeClaim"]["claimName"]]
        assert mount["name"] == volume["name"] and claim["spec"]["accessModes"] == ["ReadWriteMany"]
        for name in ("AAC_ROOT", "AAC_CACHE", "HF_HOME"):
            assert variables(pod)[name].startswith(mount["mountPath"] + "/")


def test_ray_reaches_mlflow_and_mlflow_its_database():
    flags = dict(word.split("=", 1) for word in container(MLFLOW)["command"][2:])
    tracking = urlsplit(variables(RAY_PODS[0])["MLFLOW_TRACKING_URI"])
    database = urlsplit(flags["--backend-store-uri"])
    for client, uri, server in ((RAY_PODS[0], tracking, MLFLOW), (MLFLOW, database, POSTGRES)):
        service = OBJECTS["Service", uri.hostname]["spec"]
        (rule,) = OBJECTS["NetworkPolicy", uri.hostname]["spec"]["ingress"]
        assert selects(service["selector"], server)
        assert selects(rule["from"][0]["podSelector"]["matchLabels"], client)
        ports = service["ports"][0]["port"], container(server)["ports"][0]["containerPort"]
        assert {*ports, rule["ports"][0]["port"]} == {uri.port or 5432}
    assert tracking.netloc in flags["--allowed-hosts"].split(",")
    assert database.password is None and database.username == variables(POSTGRES)["POSTGRES_USER"]
    assert variables(MLFLOW)["PGPASSWORD"] == variables(POSTGRES)["POSTGRES_PASSWORD"]
    assert "secretKeyRef" in variables(MLFLOW)["PGPASSWORD"]


def test_the_image_calls_nobody_and_is_sent_what_it_copies():
    settings = dict(word.split("=", 1) for words in instructions("ENV") for word in words)
    assert (NO_REPORTING | LOOPBACK | SEVERAL_MACHINES).items() <= settings.items()
    assert f"> {settings['HOME']}/ray_bootstrap_config.yaml" in DOCKERFILE
    sent = re.findall(r"^!(.*)", (PROJECT / ".dockerignore").read_text(), re.MULTILINE)
    sources = [source for words in instructions("COPY") for source in words[:-1]]
    assert {source.split("/")[0] for source in sources} == set(sent)
    assert all((PROJECT / source).exists() for source in sources)


def run_instruction(containing):
    (command,) = [
        each for each in re.findall(r"^RUN (.*)", DOCKERFILE, re.MULTILINE) if containing in each
    ]
    return command


@pytest.mark.parametrize("shell", ["-c", "-lc"], ids=["plain", "login"])
def test_rays_shell_finds_the_driver_where_gke_mounts_it(shell, tmp_path):
    """The image's own lines, with this machine's bash and a folder in place of the mount."""
    mount = tmp_path / "nvidia"
    (mount / "bin").mkdir(parents=True)
    (mount / "bin" / "gke-nvidia-smi").write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"\n')
    (mount / "bin" / "gke-nvidia-smi").chmod(0o755)

    def moved(text):
        return text.replace("/usr/local/nvidia", str(mount))

    # Like /etc/profile.d, this file is read after /etc/profile has reset PATH.
    profile = re.sub(r"/etc/profile\.d/\w+\.sh", ".profile", run_instruction("/etc/profile.d"))
    subprocess.run(["sh", "-c", moved(profile)], cwd=tmp_path, check=True)
    settings = dict(word.split("=", 1) for words in instructions("ENV") for word in words)
    environment = {
        "HOME": str(tmp_path),
        "PATH": moved(settings["PATH"]).replace("$PATH", os.defpath),
        "LD_LIBRARY_PATH": moved(settings["LD_LIBRARY_PATH"]),
    }
    command = ["bash", shell, "--", "gke-nvidia-smi"]
    printed = subprocess.check_output(command, env=environment, text=True)
    assert printed.splitlines()[-1] == f"{mount}/lib64"


def test_a_gpu_worker_tolerates_the_taint_of_gkes_gpu_nodes():
    toleration = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
    assert toleration in RAY_PODS[1]["spec"]["tolerations"]


def pip_calls(torch):
    """The exit status of the image's install step, and the arguments that it gives pip."""
    script = f'pip() {{ echo "$@"; }}; {run_instruction("pip install")}'
    arguments = dict(word.split("=", 1) for (word,) in instructions("ARG")) | {"TORCH": torch}
    done = subprocess.run(["/bin/sh", "-c", script], env=arguments, capture_output=True)
    return done.returncode, [line.split() for line in done.stdout.decode().splitlines()]


def test_the_image_takes_the_torch_build_as_an_argument():
    assert ["TORCH=cu130"] in instructions("ARG")
    status, (project,) = pip_calls("cu130")
    assert status == 0 and "--index-url" not in project and "constraints.txt" in project
    for build in ("cu126", "cpu"):
        status, (torch, then) = pip_calls(build)
        assert torch[-3:] == [f"https://download.pytorch.org/whl/{build}", "torch", "torchaudio"]
        assert status == 0 and "constraints.txt" in torch and then == project
    assert pip_calls("cu12.6") == (2, [])


def test_the_image_has_the_driver_that_sqlalchemy_picks_for_mlflows_database():
    flags = dict(word.split("=", 1) for word in container(MLFLOW)["command"][2:])
    (extra,) = re.fullmatch(r"\.\[lora,(\w+)\]", pip_calls("cu130")[1][-1][-1]).groups()
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    (installed,) = map(Requirement, project["optional-dependencies"][extra])
    for uri in (flags["--backend-store-uri"], "postgresql://host/database"):
        assert sqlalchemy.make_url(uri).get_driver_name() == installed.name
    assert installed.extras == {"binary"}  # the image has no libpq
