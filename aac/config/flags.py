"""The flags that every sweep file takes. Each is declared once, as a field of `Flags`."""

import argparse
import os
import re
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from aac.common.arguments import ROOT_HELP, Parser
from aac.common.errors import InputError, suggest
from aac.common.files import nearest_existing
from aac.common.text import read_text
from aac.config.corpora import GivenCorpus, given_corpora
from aac.config.experiment import SHORT_KEYS, path_of
from aac.config.fields import Spec
from aac.config.presets import SIZES
from aac.config.registry import STAGES
from aac.config.runtime import CHECKPOINTING
from aac.config.settings import NONE

COUNT, HOURS = Spec(1, "", low=1), Spec(1.0, "", low=1e-6)
_SEED = Spec(0, "", low=0, high=2**31 - 1)
_LONGEST_NAME, MOST_SEEDS = 120, 100

#: From a flag's name and what was given for it, to its checked value.
_Reader = Callable[[str, Any], Any]


def folder_name(text: str) -> str:
    """`text`, as a name that is safe for a folder."""
    return re.sub(r"[^\w.+=-]+", "-", text).strip(".-")[:_LONGEST_NAME] or "sweep"


def _one_of(*choices: str) -> _Reader:
    return Spec("", "", choices=choices).check


def _some_of(*choices: str) -> _Reader:
    return lambda flag, given: frozenset(_one_of(*choices)(flag, each) for each in given)


def _data(flag: str, given: object) -> tuple[GivenCorpus, ...]:
    return given_corpora(given, _own_flags)


def _own_flags(table: Mapping[str, Any]) -> dict[str, Any]:
    given = {key.replace("-", "_"): value for key, value in table.items()}
    for key in (key for key in given if key not in _OF_ONE_CORPUS):
        hint = suggest(key, ["folder", *_OF_ONE_CORPUS])
        raise InputError(f"A corpus's table has an unknown key '{key}'. {hint}")
    return _read(given)


def _root(flag: str, given: str) -> Path:
    root = Path(given).expanduser().resolve()
    if not (existing := nearest_existing(root)).is_dir():
        raise InputError(f"--root {root}: {existing} is a file. Name a folder.")
    return root


def _name(flag: str, name: str) -> str:
    if name != folder_name(name):
        raise InputError(
            f"--name {name!r} cannot name the report's folder: use at most {_LONGEST_NAME} "
            f"letters, digits and _.+=-. The nearest valid choice is '{folder_name(name)}'."
        )
    return name


def _share(flag: str, given: object) -> float:
    gpus = float(Spec(1.0, "", low=0).check(flag, given))
    if 0 < gpus < 0.001:
        raise InputError(f"{flag} {gpus:g} is too small a share. Use 0.001 or more.")
    return gpus


def _seeds(flag: str, given: object) -> list[int]:
    written = " ".join(map(str, given)) if isinstance(given, list) else str(given)
    seeds = [int(_SEED.check(flag, seed)) for seed in written.replace(",", " ").split()]
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError(
            f"--seeds {written}: give each seed once, as in --seeds 0 1 2. "
            "A repeated seed would count one run twice."
        )
    return seeds


def read_stages(flag: str, given: object) -> list[int]:
    """An empty list stands for `none`."""
    written = " ".join(map(str, given)) if isinstance(given, list | tuple | range) else str(given)
    if written in (NONE, ""):
        return []
    counts = [int(COUNT.check(flag, each)) for each in written.replace(",", " ").split()]
    if not are_stages(counts):
        raise InputError(
            f"{flag} {written}: give the total number of seeds after each stage, as in 3 6 9. "
            "There must be two stages or more, and the numbers must increase, from at least 2 to "
            f"at most {MOST_SEEDS}."
        )
    return counts


def are_stages(counts: Sequence[int]) -> bool:
    whole = all(isinstance(count, int) and 2 <= count <= MOST_SEEDS for count in counts)
    return whole and len(counts) > 1 and list(counts) == sorted(set(counts))


def _names(flag: str, given: object) -> list[str]:
    return list(map(str, given if isinstance(given, list) else [given]))


def _ensembled(flag: str, given: object) -> list[str] | None:
    """`aac.toml` and Python may also give a switch."""
    if isinstance(given, bool):
        return [] if given else None
    return _names(flag, given)


def _split_values(flag: str, given: object) -> dict[str, str]:
    pairs = [[part.strip() for part in item.split("=")] for item in str(given).split(",")]
    meant = {pair[1]: pair[0] for pair in pairs if len(pair) == 2 and pair[0] in ("val", "test")}
    if len(meant) < len(pairs):
        raise InputError(f"{flag} {given}: give each value once, as in {flag} val=3,test=4,test=5.")
    return meant


def _overrides(flag: str, given: object) -> dict[str, list[object]]:
    """From `["m=2,3"]`, or from the table `{m = [2, 3]}` in `aac.toml`."""
    if isinstance(given, Mapping):
        pairs = list(_flatten(given))
    else:
        pairs = [_split(str(item)) for item in (given if isinstance(given, list) else [given])]
    overrides: dict[str, list[object]] = {}
    for key, values in pairs:
        if overrides.setdefault(path_of(key), values) != values:
            raise InputError(f"--set gives {key} twice. For an axis, write {key}=A,B once.")
    return overrides


def _split(item: str) -> tuple[str, list[object]]:
    key, equals, text = (part.strip() for part in item.partition("="))
    values: list[object] = [value.strip() for value in text.split(",")]
    if not equals or not all(values):
        raise InputError(f"--set {item} is not KEY=V[,V...]. Write it as in --set lambda=0,0.5.")
    return key, values


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, list[object]]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, list) else [value]


def _flag(
    metavar: str, read: _Reader, help: str, default: Any = None, toml: bool = True, **options: Any
) -> Any:
    """`default` is read as a typed value would be. `toml` is whether `aac.toml` may give one."""
    options |= {"help": help, "metavar": metavar or None}
    return field(metadata={"read": read, "default": default, "toml": toml, "argparse": options})


def _switch(help: str, toml: bool = True) -> Any:
    return _flag("", Spec(False, "").check, help, False, toml, action="store_const", const=True)


def _stages(choices: Sequence[str], help: str) -> Any:
    return _flag("STAGE", _some_of(*choices), help, (), toml=False, action="append")


def _column(what: str) -> Any:
    return _flag("NAME", Spec("caption", "").check, f"the corpus's column of {what}")


@dataclass(frozen=True)
class CorpusFlags:
    """How to read a corpus. `aac data check` takes these too."""

    audio_column: str | None = _column("audio files or ids, if it is not detected from its name")
    caption_column: list[str] = _flag(
        "NAME", _names, "the corpus's column of captions; repeatable", [], action="append"
    )
    split_column: str | None = _column("splits; none ignores it and draws the splits automatically")
    #: By a value, its split.
    split_values: dict[str, str] | None = _flag(
        "SPLIT=V[,...]",
        _split_values,
        "the values of the split column that mark validation and test clips, as in val=4,test=5; "
        "all other clips are for training",
    )
    start_column: str | None = _column("the times at which clips start; none ignores all times")
    end_column: str | None = _column("the times at which clips end")
    duration_column: str | None = _column("the clips' durations, as an alternative to end times")
    time_unit: str | None = _flag(
        "s|ms|samples",
        _one_of("s", "ms", "samples"),
        "the unit of the times, where the table gives none",
    )
    max_seconds: float | None = _flag(
        "S",
        Spec(30.0, "", low=0.1, high=600).check,
        "leave out clips longer than S seconds, and report how many",
    )


@dataclass(frozen=True)
class Flags(CorpusFlags):
    data: tuple[GivenCorpus, ...] = _flag(
        "[NAME=]DIR",
        _data,
        "a corpus; repeatable. If there are several and no setting chooses one, the sweep runs on "
        "each (default: the built-in synthetic corpus)",
        [],
        action="append",
    )
    skip_bad: bool = _switch(
        "leave out clips that are missing, damaged or without captions, and record which"
    )
    size: str = _flag(
        "|".join(SIZES),
        _one_of(*SIZES),
        "the default settings: paper for full-size models, tiny for quick runs on a CPU (default: "
        "tiny without --data, paper with it)",
    )
    root: Path = _flag("DIR", _root, ROOT_HELP)
    name: str | None = _flag(
        "", _name, "the sweep's name (default: made from the file, the corpus and the size)"
    )
    seeds: list[int] = _flag(
        "N",
        _seeds,
        "train each configuration once with each of these seeds (default: 0 1 2)",
        [0, 1, 2],
        nargs="+",
    )
    #: An empty list turns off those of the sweep file.
    seed_stages: list[int] | None = _flag(
        "N",
        read_stages,
        "add seeds in stages, as in 3 6 9: a configuration gets the next stage's seeds only while "
        "its comparison with the baseline is undecided. none turns off the sweep file's stages",
        nargs="+",
    )
    stage_metric: str | None = _flag(
        "METRIC",
        Spec("spider", "").check,
        "the test metric that is compared with the baseline after each stage (default: spider "
        "where it can be computed, else cider_d)",
    )
    #: By dotted path.
    set: dict[str, list[object]] = _flag(
        "KEY=V[,V...]",
        _overrides,
        "override a setting with one value, or sweep over several; repeatable. KEY is a dotted "
        f"path, or one of: {', '.join(SHORT_KEYS)}",
        [],
        action="append",
    )
    #: An empty list stands for all.
    ensemble: list[str] | None = _flag(
        "CONFIG",
        _ensembled,
        "for each of these configurations, add a row for the ensemble of all its seeds (without a "
        "name: for every configuration)",
        nargs="*",
    )
    dry_run: bool = _switch(
        "print the plan with estimates of GPU memory, disk space and time, and run nothing", False
    )
    local: bool = _switch(
        "run the trials one by one in this process, without Ray, so that print, breakpoint() and "
        "profilers work; the results are the same"
    )
    keep_results: bool = _switch(
        "declare that your edit to aac's source changes no result, and reuse the runs from before "
        "the edit",
        toml=False,
    )
    redo: frozenset[str] = _stages(
        list(STAGES),
        "undo --keep-results for the code of STAGE, so that it runs again with the current "
        f"source; repeatable: {', '.join(STAGES)}",
    )
    force: frozenset[str] = _stages(
        [*STAGES, NONE],
        "rerun STAGE even if it is done, and every step that depends on it; repeatable. none "
        "cancels an unfinished --force",
    )
    gpus_per_trial: float | None = _flag(
        "F",
        _share,
        "the fraction of a GPU for each trial, from 0 to 1 (default: 1 where the cluster has any)",
    )
    cpus_per_trial: int | None = _flag(
        "N",
        COUNT.check,
        "the number of CPUs and torch threads for each trial (default: 1, or up to 4 with a GPU)",
    )
    max_concurrent: int | None = _flag(
        "N", COUNT.check, "run at most N trials at once (default: all that fit)"
    )
    keep_checkpoint: bool = _switch(
        "keep each run's last checkpoint, with the optimiser's state, beside its weights"
    )
    compile: bool = _switch("run the training steps through torch.compile")
    activation_checkpointing: str = _flag(
        "|".join(CHECKPOINTING),
        _one_of(*CHECKPOINTING),
        "recompute activations in the backward pass: this saves memory, takes longer and gives "
        "the same result (default: auto, which turns it on if a trial would not fit its GPU or "
        "has run out of memory)",
        "auto",
    )
    screen: bool = _switch(
        "screen a grid with successive halving: try every configuration on one seed, stop poor "
        "ones early, and retrain the best on all seeds"
    )
    trials: int | None = _flag(
        "N", COUNT.check, "a search's budget in trials; raise it to extend a finished search"
    )
    hours: float | None = _flag(
        "H", HOURS.check, "a search's budget in hours, summed over restarts"
    )
    confirm: int | None = _flag(
        "N",
        COUNT.check,
        "how many of a search's best configurations to retrain on all seeds (default: 3)",
    )
    #: No flag: the stem of the sweep file, which begins the default name.
    origin: str = field(default="", kw_only=True)


_OF_A_CORPUS = [each.name for each in fields(CorpusFlags)]
_OF_ONE_CORPUS = [*_OF_A_CORPUS, "skip_bad"]
_DECLARED = {
    f.name: f.metadata
    for f in sorted(fields(Flags), key=lambda f: f.name in _OF_A_CORPUS)
    if f.metadata
}


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def make_parser() -> Parser:
    parser = Parser(
        description=sys.modules["__main__"].__doc__,
        epilog="An aac.toml in the current folder gives these flags' defaults.\n\nexample:\n"
        "  python %(prog)s --data /data/clotho --set m=3,4 --set epochs=20 --seeds 0 1 2 3 4",
    )
    add_flags(parser, _DECLARED)
    return parser


def add_flags(parser: argparse.ArgumentParser, names: Iterable[str] = tuple(_OF_A_CORPUS)) -> None:
    for name in names:
        parser.add_argument(_option(name), **_DECLARED[name]["argparse"])


def corpus_flags(typed: argparse.Namespace) -> CorpusFlags:
    """As a sweep would take them, with `aac.toml`'s defaults."""
    given = read_defaults() | {k: v for k, v in vars(typed).items() if v is not None}
    return CorpusFlags(**_read({n: given.get(n, _DECLARED[n]["default"]) for n in _OF_A_CORPUS}))


def _read(given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: None if value is None else _DECLARED[name]["read"](_option(name), value)
        for name, value in given.items()
    }


def parse_flags(argv: Sequence[str] | None, searches: bool = False) -> Flags:
    """`searches` says that the file is a search, and no grid."""
    return checked_flags(vars(make_parser().parse(argv)), searches, Path(sys.argv[0]).stem)


def checked_flags(typed: Mapping[str, Any], searches: bool, origin: str) -> Flags:
    """From the user's values, over the defaults. None stands for a flag that was not given."""
    typed = {name: value for name, value in typed.items() if value is not None}
    given = {name: declared["default"] for name, declared in _DECLARED.items()} | read_defaults()
    from_file = _overrides("set", given.pop("set"))
    if "trials" in typed or "hours" in typed:  # a budget is replaced as a whole
        given |= {"trials": None, "hours": None}
    given |= {"set": [], **typed, "root": choose_root(typed.get("root"))}
    if given["size"] is None:
        given["size"] = "tiny" if given["data"] in ([], {}) else "paper"
    values = _read(given)
    values |= {"set": from_file | values["set"], "screen": values["screen"] and not searches}
    _check_search_flags(typed, searches, values["screen"])
    if searches or values["screen"]:
        values |= {"ensemble": None, "seed_stages": [], "stage_metric": None}
    return Flags(**values, origin=origin)


def _check_search_flags(typed: Mapping[str, Any], searches: bool, screen: bool) -> None:
    """Check only the command line, because one `aac.toml` serves both grids and searches."""
    if searches and typed.get("screen"):
        raise InputError("--screen is for a grid, and this file is a search. Leave it out.")
    for flag in ("trials", "hours"):
        if flag in typed and not searches:
            raise InputError(
                f"--{flag} is a search's budget, and this file is a grid, in which every cell is "
                "tried. Leave it out; --screen alone makes a grid cheaper."
            )
    forced = (STAGES[name] for name in typed.get("force", ()) if name != NONE)
    if (searches or screen) and not all(stage.inside for stage in forced):
        raise InputError(
            "A search's decisions depend on its trained runs, so --force takes only decode or "
            "score here. To start again, remove the search with `aac clean --forget NAME`."
        )
    if (searches or screen) and typed.get("ensemble", False) is not False:
        raise InputError(
            "--ensemble is for a grid, and a search's rows are not known beforehand. Put a "
            "finalist's settings in a Sweep, which finds its runs."
        )
    if (searches or screen) and read_stages("--seed-stages", typed.get("seed_stages", [])):
        raise InputError(
            "--seed-stages needs its comparisons beforehand, and a search's rows are not known. "
            "Put the finalists' settings in a Sweep, which finds their runs."
        )
    if "confirm" in typed and not (searches or screen):
        raise InputError(
            "--confirm sets the number of finalists of a screening. Add --screen, or remove "
            "--confirm."
        )


def read_defaults() -> dict[str, Any]:
    """From `aac.toml` in the current folder. `AAC_TOML` names another file, or none if empty."""
    named = os.environ.get("AAC_TOML")
    file = Path(named or "aac.toml").resolve()
    if named == "" or (named is None and not file.exists()):
        return {}
    try:
        content = tomllib.loads(read_text(file).replace("\r\n", "\n").replace("\r", "\n"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{file} is not valid TOML: {error}. Text needs quotes, as in data = '/data/clotho'."
        ) from error
    defaults = {key.replace("-", "_"): value for key, value in content.items()}
    if twice := [key for key in content if "-" in key and key.replace("-", "_") in content]:
        raise InputError(f"{file} has {twice[0]} twice, with - and with _. Keep one.")
    known = [name for name, declared in _DECLARED.items() if declared["toml"]]
    for key, value in defaults.items():
        if key not in known:
            raise InputError(f"{file} has an unknown key '{key}'. {suggest(key, known)}")
        texts = (str, list, dict) if key == "data" else (str,)
        if key in ("data", "size", "root", "name") and not isinstance(value, texts):
            raise InputError(f"In {file}, {key} must be text. Put it in quotes.")
    return defaults


def choose_root(flag: str | None) -> Path:
    """`--root`, else `AAC_ROOT`, else `aac.toml`, else the current folder."""
    return _root("--root", flag or os.environ.get("AAC_ROOT") or read_defaults().get("root") or ".")
