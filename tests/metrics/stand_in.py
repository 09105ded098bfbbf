"""Stand-ins for SPICE's parser, for CoreNLP's jars, and for a broken Java."""

import os
import shlex
import shutil
import sys
import zipfile

from aac.metrics.corenlp import JARS

# It speaks the driver's protocol. Every word is an object, so SPICE is the F-score of two sets of
# words, of which only "car" and "automobile" are synonyms.
_PARSER = """
import json, sys
with open(sys.argv[1], "a", encoding="utf-8", buffering=1) as log:
    for caption in map(json.loads, sys.stdin):
        print(caption, file=log)
        words = caption.split()
        synsets = {word: [1] if word in ("car", "automobile") else [] for word in words}
        answer = {"caption": caption, "tuples": [[word] for word in words], "synsets": synsets}
        print(json.dumps(answer), flush=True)
"""


def java_with_stand_in_parser(monkeypatch, folder):
    """Put a `java` first on the path that is the real one for all but SPICE's parser.

    Returns the file that lists what it has parsed. `starts`, beside it, has a line per start.
    """
    real = shutil.which("java") or f"{os.environ['JAVA_HOME']}/bin/java"
    parser = shlex.join([sys.executable, "-S", "-c", _PARSER, str(folder / "parsed")])
    (folder / "java").write_text(
        f"""#!/bin/sh
        case "$*" in *CaptionParser*) echo >> '{folder}/starts'; exec {parser};; esac
        exec {shlex.quote(real)} "$@"
        """
    )
    (folder / "java").chmod(0o755)
    for name in ("parsed", "starts"):
        (folder / name).touch()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return folder / "parsed"


def empty_corenlp(folder):
    folder.mkdir(parents=True)
    for name in JARS:
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("name", name)
    return folder


def fake_java(monkeypatch, folder, script, version='echo version \\"17.0.1\\" >&2; exit'):
    """Put a shell script first on the path as `java`. `pids` gets its id and its child's."""
    (folder / "java").write_text(
        f'#!/bin/sh\ncase "$*" in *-version) {version};; esac\n'
        f"sleep 600 >/dev/null 2>&1 &\necho $$ $! >> '{folder}/pids'\n{script}\n"
    )
    (folder / "java").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def started_by_fake_java(folder):
    pids = folder / "pids"
    return list(map(int, pids.read_text().split())) if pids.exists() else []
