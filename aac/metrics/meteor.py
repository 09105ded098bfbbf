"""METEOR 1.5 through pycocoevalcap's jar: started once, and never waited on for ever."""

import os
import select
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from aac.metrics.java import jar, java_command
from aac.metrics.score import Score, Unavailable


class Meteor:
    """One Java process of at most 2 GB. It ends with `close`, or when this process does."""

    def __init__(self, patience: float = 180.0) -> None:
        #: Seconds that Java may stay silent. Starting takes it about ten.
        self.patience = patience
        self._java: subprocess.Popen[bytes] | None = None
        self._errors: IO[bytes] | None = None

    def __call__(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        """Score tokenized captions."""
        requests = [
            " ||| ".join(["SCORE", *map(_one_field, clip), _one_field(caption)])
            for caption, clip in zip(captions, references, strict=True)
        ]
        try:
            statistics = self._exchange(requests, len(requests))
            answers = self._exchange([" ||| ".join(["EVAL", *statistics])], len(requests) + 1)
            *per_clip, corpus = map(float, answers)
        except (OSError, ValueError) as error:
            said = self._last_words()
            self.close()
            raise Unavailable(f"METEOR's Java process failed: {error}{said}") from error
        return Score(corpus, per_clip)

    def start(self) -> subprocess.Popen[bytes]:
        """Start Java unless it runs. It loads its tables while the caller goes on."""
        if self._java is None or self._java.poll() is not None:
            self.close()
            meteor = jar("meteor/meteor-1.5.jar")
            command = [*java_command(), "-Xmx2G", "-XX:+UseSerialGC", "-jar", meteor.name]
            # Its own look-up of this file breaks on a path with a space in it.
            paraphrases = ["-a", "data/paraphrase-en.gz"]
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed in `close`
            self._java = subprocess.Popen(
                [*command, "-", "-", "-stdio", "-l", "en", "-norm", *paraphrases],
                cwd=meteor.parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                bufsize=0,
            )
        return self._java

    def close(self) -> None:
        if self._java is not None:
            with suppress(OSError), self._java:
                self._java.kill()
        if self._errors is not None:
            self._errors.close()
        self._java = self._errors = None

    def _exchange(self, lines: Sequence[str], answers: int) -> list[str]:
        """Write and read in turn, as each pipe is ready, so that neither can fill up and block."""
        java = self.start()
        assert java.stdin is not None and java.stdout is not None
        to_java, from_java = java.stdin.fileno(), java.stdout.fileno()
        os.set_blocking(to_java, False)
        unsent = memoryview("".join(f"{line}\n" for line in lines).encode(errors="replace"))
        received = b""
        while received.count(b"\n") < answers:
            writers = [to_java] if unsent else []
            readable, writable, _ = select.select([from_java], writers, [], self.patience)
            if readable:
                chunk = os.read(from_java, 1 << 16)
                if not chunk:
                    raise OSError("it ended before it had answered")
                received += chunk
            elif writable:
                unsent = unsent[os.write(to_java, unsent[: 1 << 16]) :]
            else:
                raise OSError(f"it gave no answer for {self.patience:g} s")
        return [line.strip() for line in received.decode().splitlines()]

    def _last_words(self) -> str:
        if self._errors is None:
            return ""
        self._errors.seek(0)
        first = self._errors.readline(300).decode(errors="replace").strip()
        return f" ({first})" if first else ""


def _one_field(text: str) -> str:
    """Text that cannot end a field or a line of the protocol."""
    return " ".join(text.replace("|||", " ").splitlines())
