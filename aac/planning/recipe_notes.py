"""What a table's reader must know of rows with the 2024 recipe, or with self-critical training."""

from collections.abc import Sequence

from aac.common.errors import InputError, count, listed
from aac.config.chains import chain_of, own_corpus, parent_of
from aac.config.experiment import Experiment
from aac.config.presets import is_named_audiocaps
from aac.config.settings import CONETTE, SELF_CRITICAL
from aac.planning.chains import ChainPlanner
from aac.reports.sources.public_corpora import known_corpus


def recipe_notes(chains: ChainPlanner, experiments: Sequence[Experiment], size: str) -> list[str]:
    notes = []
    recipe = [each for each in experiments if each.train.recipe == CONETTE]
    links = (link for each in experiments for link in chain_of(each) if size != "tiny")
    for experiment in {e.train.corpus: e for e in links if e.train.recipe == CONETTE}.values():
        corpus = chains.corpora.by_name[
            own_corpus(experiment) or next(iter(chains.corpora.by_name))
        ]
        named = is_named_audiocaps(experiment.train.corpus)
        if not named and (corpus.has_audiocaps_ids or known_corpus(corpus) == "audiocaps"):
            raise InputError(
                f"{corpus.name} is AudioCaps, for which the 2024 recipe has values of its own. The "
                "corpus's name chooses them, so give it as --data audiocaps=DIR."
            )
        notes.append(
            f"On {corpus.name}, the 2024 recipe starts from its paper's values for "
            f"{'AudioCaps' if named else 'Clotho'}."
        )
    if 0 < len(recipe) < len(experiments):
        notes.append(
            "Rows with the 2024 recipe have their own optimiser, schedule, augmentation and "
            "decoding, so they differ from the others in more than their model."
        )
    critical = [each for each in experiments if each.train.objective == SELF_CRITICAL]
    if critical:
        stages = (
            f"{count(e.train.epochs, 'epoch')} at a learning rate of {e.train.lr:g}"
            for e in critical
        )
        from_folder = any(parent_of(each) is None for each in critical)
        notes.append(
            "A self-critical row continues "
            + (
                "the run that train.init names"
                if from_folder
                else "a cross-entropy run of the same seed"
            )
            + f" for {listed(list(dict.fromkeys(stages)), 3)}, with the encoder frozen and CIDEr-D "
            "as its reward."
        )
    if any("fer" not in each.score.extra_metric.split("+") for each in critical):
        notes.append("Self-critical training can harm fluency, which extra_metric=fer measures.")
    return list(dict.fromkeys(notes))
