"""`aac fetch`: put published files in the user's cache."""

import argparse
import os
import shlex
import shutil
import sys
from pathlib import Path

from filelock import FileLock

from aac.common.download import DownloadError, download, fetch_jar, md5_fault, sha256_fault
from aac.common.errors import InputError
from aac.common.hub import copy_file, copy_model
from aac.common.machine import cache_folder
from aac.config.fields import Spec
from aac.config.registry import FETCHABLE, EncoderSpec
from aac.data.layouts import clotho
from aac.data.layouts.clotho import fetch_clotho
from aac.metrics import corenlp, fense_models
from aac.metrics.sbert import SENTENCE_FILES

NAMES = (*FETCHABLE, "panns", "spice", "fense", "clotho")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", help=f"{', '.join(NAMES)}; panns is cnn10, cnn14 and resnet38"
    )
    parser.add_argument(
        "--to",
        metavar="DIR",
        help="for clotho: the folder to download it to (default: in the cache)",
    )
    parser.add_argument(
        "--from",
        dest="source",
        metavar="PATH",
        help=f"for spice: your copy of {corenlp.ARCHIVE}, or a folder with its jars",
    )


def run(flags: argparse.Namespace) -> int:
    Spec("", "", choices=NAMES).check("NAME", flags.name)
    if "" in (flags.source, flags.to):
        raise InputError("--from or --to is empty. Name a path, or leave the flag out.")
    if flags.source and flags.name != "spice":
        raise InputError("--from is for spice. Name weights with --set encoder.weights=FILE.")
    if flags.to and flags.name != "clotho":
        raise InputError("--to is for clotho. The others go to the cache, which AAC_CACHE names.")
    instead = (
        f"get {corenlp.STANFORD_URL} or a copy of it, and name the file with --from or its URL "
        "with AAC_CORENLP_URL"
    )
    try:
        if flags.name == "spice":
            _fetch_corenlp(flags.source)
        if flags.name == "fense":
            instead = (
                f"run it on another machine and copy {fense_models.cached_folder()} from there"
            )
            _fetch_fense()
        if flags.name == "clotho":
            instead = f"get its files from {clotho.ZENODO} and unpack them in one folder"
            folder = Path(flags.to or cache_folder() / "clotho").expanduser().resolve()
            fetch_clotho(folder)
            print(f"Clotho 2.1 is ready: --data {shlex.quote(str(folder))}")
            print(f"Its captions are for non-commercial use only; see {clotho.ZENODO}")
        for spec in (s for s in FETCHABLE.values() if flags.name in (s.name, s.published)):
            instead = f"get the file from {spec.record} and save it as {spec.path}"
            _fetch_checkpoint(spec)
    except (DownloadError, OSError) as error:
        print(
            f"error: {error}. Run the same command again to resume. Or {instead}.", file=sys.stderr
        )
        return 1
    return 0


def _fetch_checkpoint(wanted: EncoderSpec) -> None:
    fetched = download(wanted.url, wanted.path, md5_fault(wanted.md5))
    print(f"{wanted.name}: {'saved as' if fetched else 'already in'} {wanted.path}")


def _fetch_corenlp(source: str | None) -> None:
    folder = corenlp.cached_folder()
    folder.mkdir(parents=True, exist_ok=True)
    url = os.environ.get("AAC_CORENLP_URL")
    with FileLock(folder / ".lock"):
        if source:
            corenlp.install(Path(source).expanduser())
        elif corenlp.is_fetched():
            print(f"spice: CoreNLP is already in {folder}")
            return
        elif shutil.which("mvn") and not url:
            for name, (coordinates, sha256) in corenlp.ARTIFACTS.items():
                print(f"spice: asking Maven for {coordinates}", flush=True)
                fetch_jar(coordinates, folder / name, sha256_fault(sha256))
        else:
            archive = folder / corenlp.ARCHIVE
            download(url or corenlp.STANFORD_URL, archive, corenlp.archive_fault)
            corenlp.copy_jars(archive)
            archive.unlink()
            Path(f"{archive}.lock").unlink(missing_ok=True)
        corenlp.record_fetch()
    print(f"spice: CoreNLP is saved in {folder}. `aac doctor` tries it out.")


def _fetch_fense() -> None:
    folder = fense_models.cached_folder()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        fault = sha256_fault(fense_models.CHECKPOINT_SHA256)
        fetched = download(fense_models.checkpoint_url(), folder / fense_models.CHECKPOINT, fault)
        if not (vocabulary := folder / fense_models.VOCABULARY).exists():
            fault = sha256_fault(fense_models.VOCABULARY_SHA256)
            copy_file(fense_models.VOCABULARY_MODEL, vocabulary, fault)
            fetched = True
        if not (sentences := fense_models.sentence_folder()).exists():
            copy_model(fense_models.SENTENCE_MODEL, sentences, SENTENCE_FILES)
            fetched = True
    if why := fense_models.find_fense().lacking(["fense"]).get("fense"):
        raise InputError(f"{why}.")
    where = f"{'saved' if fetched else 'already'} in {folder}"
    print(f"fense: both models are {where}. `aac doctor` checks them against published scores.")
