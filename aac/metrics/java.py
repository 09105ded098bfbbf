"""Find Java and pycocoevalcap's jars, and run them so that none hangs or is left behind."""

import os
import re
import selectors
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Self

from aac.config.fields import Spec
from aac.metrics.node import ProcessGroup, slot_count
from aac.metrics.score import Failed, Unavailable
from aac.store import watchdog

_REMEDY = "install a Java runtime, such as `apt install default-jre-headless`"
_FLAGS = (
    # The jars read and print numbers and text in the machine's locale unless told otherwise.
    *("-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"),
    "-Dstdout.encoding=UTF-8",
    # These would write files, the second inside the installation.
    *("-XX:-UsePerfData", "-XX:ErrorFile=/dev/null"),
    "-XX:+UseSerialGC",
)
#: Java's own warnings go among the answers unless they are sent elsewhere.
_FLAGS_FROM_9 = ("-Xlog:disable", "-Xlog:all=warning:stderr")
#: These can override the flags above, and the bounds on memory.
_OVERRIDES = ("_JAVA_OPTIONS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS")
_LONGEST_ANSWER = 1 << 22


def java_timeout() -> float:
    """Seconds that Java may take over one answer. Starting SPICE takes it several."""
    spec = Spec(120.0, "", low=0.01, high=86_400)
    return float(spec.check("AAC_JAVA_TIMEOUT", os.environ.get("AAC_JAVA_TIMEOUT") or spec.default))


def find_java() -> tuple[str, int]:
    """The program and its major version, or `Unavailable`."""
    java_timeout(), slot_count()  # a wrong value is refused before any work
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java") or (home and shutil.which("java", path=Path(home) / "bin"))
    if not java:
        raise Unavailable(f"Java was not found; {_REMEDY}")
    java = str(Path(java).absolute())
    if isinstance(version := _version(java), str):
        raise Failed(f"`java -version` failed: {version}; {_REMEDY}")
    return java, version


def java_command(megabytes: int) -> list[str]:
    """The start of a command line that runs Java with at most that heap."""
    java, version = find_java()
    return [java, *_FLAGS, *(_FLAGS_FROM_9 if version >= 9 else ()), f"-Xmx{megabytes}m"]


def jar(relative: str) -> Path:
    return Path(str(metadata.distribution("pycocoevalcap").locate_file("pycocoevalcap")), relative)


class ChildProcess:
    """A program that ends, with all that it started, on `close` or when this process does."""

    def __init__(self, command: Sequence[str], folder: Path | None = None) -> None:
        environment = {key: value for key, value in os.environ.items() if key not in _OVERRIDES}
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed in `close`
        self._group = ProcessGroup()
        try:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment | {"LC_ALL": "C.UTF-8"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                bufsize=0,
                process_group=self._group.id,
            )
        except OSError:
            self._group.close()
            self._errors.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def finish(self, text: bytes, seconds: float) -> bytes:
        """All its output for `text`, or an `OSError` that says what went wrong."""
        try:
            with watchdog.waiting_for(watchdog.Subprocess(self.process.pid, self.kill)):
                output, _ = self.process.communicate(text, seconds)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"it gave no answer for {seconds:g} s") from None
        if status := self.process.returncode:
            how = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise OSError(f"it {how}{self.error_summary()}")
        return output

    def exchange(self, lines: Sequence[str], count: int) -> list[str]:
        """Send lines and get `count` back, using each pipe as it is ready so that none blocks."""
        assert self.process.stdin is not None and self.process.stdout is not None
        to_java, from_java = self.process.stdin.fileno(), self.process.stdout.fileno()
        os.set_blocking(to_java, False)
        unsent = memoryview("".join(f"{line}\n" for line in lines).encode(errors="replace"))
        answers: list[bytes] = []
        partial, seconds, last_answer = b"", java_timeout(), time.monotonic()
        with selectors.DefaultSelector() as pipes:
            pipes.register(from_java, selectors.EVENT_READ)
            pipes.register(to_java, selectors.EVENT_WRITE)
            while len(answers) < count:
                left = last_answer + seconds - time.monotonic()
                ready = [key.fd for key, _ in pipes.select(left)] if left > 0 else []
                if not ready:
                    raise TimeoutError(f"it gave no answer for {seconds:g} s")
                if from_java in ready:
                    if not (chunk := os.read(from_java, 1 << 16)):
                        raise OSError(f"it ended before it had answered{self.error_summary()}")
                    *whole, partial = (partial + chunk).split(b"\n")
                    answers += whole
                    if whole:
                        last_answer = time.monotonic()
                        watchdog.milestone()
                if to_java in ready:
                    try:
                        unsent = unsent[os.write(to_java, unsent[: 1 << 16]) :]
                    except BrokenPipeError:
                        unsent = unsent[:0]  # its output then ends too, which gives a better error
                    if not unsent:
                        pipes.unregister(to_java)
                if len(answers) > count or len(partial) > _LONGEST_ANSWER:
                    raise ValueError("it did not answer line for line")
        return [answer.decode().strip() for answer in answers]

    def stderr_text(self) -> str:
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def error_summary(self) -> str:
        """The deepest cause in its error output, in brackets."""
        lines = [
            line for line in self.stderr_text().splitlines() if line.strip() and line[0] != "\t"
        ]
        causes = [line for line in lines if re.search("Error|Exception", line)] or lines
        return f" ({causes[-1].strip()[:300]})" if causes else ""

    def kill(self) -> None:
        """May be called from another thread than the one that waits for it."""
        self._group.kill()

    def close(self) -> None:
        self._group.close()
        with suppress(OSError), self._errors, self.process:
            pass


@cache
def _version(java: str) -> int | str:
    """The major version, or what went wrong."""
    try:
        # Without a bound Java reserves a quarter of the memory, which a login node may refuse.
        with ChildProcess([java, "-Xmx64m", "-version"]) as child:
            output = (
                child.finish(b"", min(java_timeout(), 30)).decode(errors="replace")
                + child.stderr_text()
            )
    except OSError as error:
        return str(error)
    match = re.search(r'version "(?:1\.)?(\d+)', output)
    return int(match[1]) if match else 8
