"""METEOR 1.5 through pycocoevalcap's jar: started once, and never waited on for ever."""

import os
import selectors
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from aac.metrics.jar_metric import JarMetric
from aac.metrics.java import Child, jar, java_command, patience
from aac.metrics.score import Score

MEGABYTES = 2048
_LONGEST_ANSWER = 1 << 16


class Meteor(JarMetric):
    """Java stays up between calls, unless another process is waiting for its place."""

    name = "METEOR"

    def _score(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        java = self._running()
        requests = [
            " ||| ".join(["SCORE", *map(_one_field, clip), _one_field(caption)])
            for caption, clip in zip(captions, references, strict=True)
        ]
        statistics = _exchange(java, requests, len(requests))
        answers = _exchange(java, [" ||| ".join(["EVAL", *statistics])], len(requests) + 1)
        *per_clip, corpus = map(float, answers)
        return Score(corpus, per_clip)

    def _running(self) -> Child:
        if self._java and self._java.process.poll() is None and not self._slot.is_wanted():
            return self._java
        meteor = jar("meteor/meteor-1.5.jar")
        command = [*java_command(MEGABYTES), "-jar", meteor.name, "-", "-", "-stdio", "-l", "en"]
        # Its own look-up of this file breaks on a path with a space in it.
        java = self._start_java([*command, "-norm", "-a", "data/paraphrase-en.gz"], meteor.parent)
        threading.Thread(target=self._give_way, args=(java,), daemon=True).start()
        return java

    def _give_way(self, java: Child) -> None:
        while self._java is java:
            time.sleep(0.5)
            with self._turn, suppress(OSError):
                if self._java is java and self._slot.is_wanted():
                    self._end_java()


def _exchange(java: Child, lines: Sequence[str], count: int) -> list[str]:
    """Write and read in turn, as each pipe is ready, so that neither can fill up and block."""
    assert java.process.stdin is not None and java.process.stdout is not None
    to_java, from_java = java.process.stdin.fileno(), java.process.stdout.fileno()
    os.set_blocking(to_java, False)
    unsent = memoryview("".join(f"{line}\n" for line in lines).encode(errors="replace"))
    answers: list[bytes] = []
    partial, seconds, heard = b"", patience(), time.monotonic()
    with selectors.DefaultSelector() as pipes:
        pipes.register(from_java, selectors.EVENT_READ)
        pipes.register(to_java, selectors.EVENT_WRITE)
        while len(answers) < count:
            left = heard + seconds - time.monotonic()
            ready = [key.fd for key, _ in pipes.select(left)] if left > 0 else []
            if not ready:
                raise TimeoutError(f"it gave no answer for {seconds:g} s")
            if from_java in ready:
                if not (chunk := os.read(from_java, 1 << 16)):
                    raise OSError(f"it ended before it had answered{java.last_words()}")
                *whole, partial = (partial + chunk).split(b"\n")
                answers += whole
                heard = time.monotonic() if whole else heard
            if to_java in ready:
                try:
                    unsent = unsent[os.write(to_java, unsent[: 1 << 16]) :]
                except BrokenPipeError:
                    unsent = unsent[:0]  # its output ends too, and says more
                if not unsent:
                    pipes.unregister(to_java)
            if len(answers) > count or len(partial) > _LONGEST_ANSWER:
                raise ValueError("it did not answer line for line")
    return [answer.decode().strip() for answer in answers]


def _one_field(text: str) -> str:
    """Text that cannot end a field or a line of the protocol."""
    return " ".join(text.replace("|||", " ").splitlines())
