"""Find Java, and the jars that pycocoevalcap ships."""

import os
import shutil
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path

from aac.metrics.score import Unavailable

_REMEDY = "install a Java runtime, such as `apt install default-jre-headless`"
# The jars read and print numbers and text in the machine's locale unless told otherwise.
_FLAGS = ("-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8", "-XX:-UsePerfData")


def java_command() -> list[str]:
    """The start of a command line that runs Java, or `Unavailable`."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java") or (home and shutil.which("java", path=Path(home) / "bin"))
    if not java:
        raise Unavailable(f"Java was not found; {_REMEDY}")
    if not _starts(java):
        raise Unavailable(f"`java -version` fails; {_REMEDY}")
    return [java, *_FLAGS]


def jar(relative: str) -> Path:
    return Path(
        str(metadata.distribution("pycocoevalcap").locate_file(f"pycocoevalcap/{relative}"))
    )


@cache
def _starts(java: str) -> bool:
    try:
        return subprocess.run([java, "-version"], capture_output=True, timeout=60).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False
