"""The environment in which Ray, on one machine, talks to loopback and nothing else.

The private cluster, `cluster/local.sh` and the tests all start Ray through this.
"""

import os
from pathlib import Path

from aac.config.offline import NO_REPORTING

#: Without this, Ray finds its address by opening a socket towards a public DNS server. It must be
#: set before Ray is imported, and it refuses workers on other machines.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

_USER_HOME = "AAC_USER_HOME"


def daemon_environment(scratch: Path) -> dict[str, str]:
    """The variables to add for Ray's daemons. `scratch` must last as long as they do.

    The head probes cloud metadata addresses unless `~/ray_bootstrap_config.yaml` exists, and no
    variable turns that off. So the daemons get a home of their own that holds this file.
    """
    home = scratch / "home"
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return NO_REPORTING | LOOPBACK | {"HOME": str(home), _USER_HOME: str(Path.home())}


def restore_home() -> None:
    """In a job or a trial, which inherit the daemons' environment, get the user's home back."""
    if home := os.environ.pop(_USER_HOME, None):
        os.environ["HOME"] = home
