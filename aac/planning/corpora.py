"""Read the corpora that a command's configurations name, and keep the built-in ones in the root."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from aac.common.errors import InputError, and_list, suggest
from aac.common.progress import Meter
from aac.config.chains import chain_of, tested_on, trained_on
from aac.config.corpora import NONE, GivenCorpus
from aac.config.experiment import Experiment
from aac.config.flags import Flags
from aac.data import synthetic
from aac.data.corpus import Corpus
from aac.data.io.columns import ReadOptions
from aac.data.layouts.clotho import SYNTHETIC_MARK
from aac.data.loading import read_corpus
from aac.planning.corpus_names import BUILT_IN
from aac.store.layout import runs_folder


class CommandCorpora:
    """A bad name is refused before any corpus is read, and one that nothing names is not read."""

    def __init__(
        self, flags: Flags, experiments: Sequence[Experiment], lifetime: ExitStack
    ) -> None:
        self._flags = flags
        offered = {each.name: each for each in flags.data or map(self._built_in, BUILT_IN)}
        links = [link for each in experiments for link in chain_of(each)]
        if flags.data[1:] and not all(map(trained_on, links)):
            raise InputError(
                f"--data gives {and_list(list(offered))}, but a search uses one validation split. "
                f"Choose its corpus, as with --set corpus={flags.data[0].name}."
            )
        lone = list(offered)[:1]
        trained = dict.fromkeys(name for link in links for name in trained_on(link) or lone)
        tested = dict.fromkeys(name for link in links for name in tested_on(link))
        for name in (name for name in trained | tested if name not in offered):
            hint = f"{suggest(name, offered)} To add it: --data {name}=DIR"
            raise InputError(f"There is no corpus '{name}'. {hint}")
        self._given = {n: each for n, each in offered.items() if n in trained or n in tested}
        self.notes = [
            f"No setting names the corpus {each.name}, so it is not used."
            for each in flags.data
            if each.name not in self._given
        ]
        if not flags.data:
            self._given = {n: _to_plan_with(each, lifetime) for n, each in self._given.items()}
        self._from_folder = any(chain_of(each)[0].train.init != NONE for each in experiments)
        #: Each with the name that it would have as the command's only corpus.
        self.as_alone = {name: self._read(name, name not in trained) for name in self._given}
        self.by_name = {
            name: replace(corpus, name=name) if len(self._given) > 1 else corpus
            for name, corpus in self.as_alone.items()
        }
        self._check(tested)

    def path(self, name: str) -> Path | None:
        """None for a built-in corpus."""
        return self._given[name].path if self._flags.data else None

    def settle(self) -> None:
        """Put the built-in corpora under the root."""
        for name, each in {} if self._flags.data else dict(self._given).items():
            if (kept := self._built_in(name)) != each:
                copied, self._given[name] = synthetic.copy_synthetic(each.path, kept.path), kept
                moved = self.by_name[name].copied(each.path, kept.path)
                self.by_name[name] = moved if copied else self._read(name)

    def _built_in(self, name: str) -> GivenCorpus:
        folder = runs_folder(self._flags.root) / "corpora" / f"{name}-{synthetic.VERSION}"
        return GivenCorpus(name, folder, is_named=True)

    def _read(self, name: str, only_tested: bool = False) -> Corpus:
        given, several = self._given[name], len(self._given) > 1
        flags = replace(self._flags, **given.flags)
        options = ReadOptions.of(flags) if flags.data else None
        meter = Meter(f"Checking the audio of {name}" if several else "Checking audio")
        read, corpus = partial(read_corpus, given.path, flags.skip_bad, meter, options), None
        if only_tested and self._from_folder:
            # A stored run may have heard what official splits share, and only all three show that.
            with suppress(InputError):
                corpus = read()
        corpus = corpus or read(only_tested=only_tested)
        return replace(corpus, name=name) if given.is_named else corpus

    def _check(self, tested: Sequence[str] | dict[str, None]) -> None:
        for name in (name for name in tested if "test" in self.by_name[name].drawn):
            raise InputError(
                f"test_on={name} scores the test split of {name}, and {self._given[name].path} "
                "names none. Give it a test table or a split column, or leave it out of test_on."
            )
        seen: dict[str, str] = {}
        for name, corpus in self.by_name.items() if len(self.by_name) > 1 else ():
            if (first := seen.setdefault(corpus.digest, name)) != name:
                raise InputError(
                    f"The corpora {first} and {name} have the same clips and captions. Check the "
                    "folders in --data, or keep one."
                )


def _to_plan_with(kept: GivenCorpus, lifetime: ExitStack) -> GivenCorpus:
    """Use the root's copy or a temporary one, so that planning never writes under the root."""
    if (kept.path / SYNTHETIC_MARK).exists():
        return kept
    folder = Path(lifetime.enter_context(tempfile.TemporaryDirectory())).resolve() / kept.path.name
    synthetic.write_synthetic(folder, seed=BUILT_IN.index(kept.name))
    return kept._replace(path=folder)
