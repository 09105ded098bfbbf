"""From features and proxies to the weights of the epoch with the best validation CIDEr-D."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from functools import partial

from aac.config.runtime import Runtime
from aac.data.vocabulary import Vocabulary, spelled_out
from aac.metrics.bleu import Bleu
from aac.metrics.cider import CiderD
from aac.metrics.ngrams import ReferenceNgrams
from aac.metrics.ptb import split_in_process
from aac.metrics.rouge import RougeL
from aac.models.captioner import Captioner
from aac.stages.assembly import audio_of, make_trainer, new_vocabulary
from aac.stages.jobs import TrainJob
from aac.stages.lineage import keep_fingerprints
from aac.stages.resuming import resume, save
from aac.store.files import digest, write_json
from aac.store.layout import CONFIGS, FORMAT, HISTORY, PAUSE, VOCABULARY, WEIGHTS
from aac.store.results import Epoch
from aac.store.steps import Claim
from aac.training.captioning import caption_clips
from aac.training.checkpoint import save_tensors
from aac.training.epochs import LATEST, last_whole_epoch, save_epoch
from aac.training.hardware import claim_hardware

# Fixed, so that the `decode` settings never decide which epoch is kept.
_VALIDATION_TOKENS, _VALIDATION_LETTERS = 30, 120


def run_train(
    job: TrainJob,
    runtime: Runtime,
    redo: Collection[str] = (),
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    until: int | None = None,
) -> None:
    """Train, continuing from the last finished epoch if an earlier attempt was stopped.

    With an `until` before the last epoch, stop after that one and publish nothing.
    """
    with job.step.claim() as claim:
        if job.step.is_due(redo):
            _train(job, claim, runtime, "train" in redo, on_epoch, until)


def _train(
    job: TrainJob,
    claim: Claim,
    runtime: Runtime,
    redo: bool,
    on_epoch: Callable[[Epoch], None],
    until: int | None,
) -> None:
    started, work, epochs = time.time(), job.step.work, job.experiment.train.epochs
    hardware = claim_hardware(runtime, job.experiment.train.precision)
    upstream = [above.step.require() for above in job.upstream]
    lineage = replace(job.lineage, fingerprints=keep_fingerprints(job, claim.draft))
    vocabulary = new_vocabulary(job)
    basis = digest([above.content for above in upstream])
    new = partial(make_trainer, job, vocabulary, hardware)
    start = resume(new, work, basis, hardware.precision, redo)
    trainer, history, best, sources, precisions, restarted = start
    validate, fixed = validator(job, trainer.model, vocabulary), trainer.model.fixed()
    if restarted:
        job.step.note(restarted)
    for epoch in range(len(history), epochs if until is None else min(until, epochs)):
        begun = time.perf_counter()
        entry = {"epoch": epoch + 1, **trainer.run_epoch(epoch), **validate()}
        history.append(entry | {"seconds": time.perf_counter() - begun})
        if _chosen(history) is history[-1]:
            weights = trainer.model.state_dict().items()
            best = {name: t.to("cpu", copy=True) for name, t in weights if name not in fixed}
        claim.lease.confirm()
        save(start._replace(best=best), work, basis)
        write_json(work / HISTORY, history)
        on_epoch(history[-1])
    if len(history) < epochs:
        write_json(work / HISTORY, history)  # a stop may have come between a checkpoint and this
        write_json(work / PAUSE, {"format": FORMAT, "sources": sources})
        return

    save_tensors(claim.draft / WEIGHTS, fixed | best)
    write_json(claim.draft / VOCABULARY, vocabulary.stored())
    write_json(claim.draft / HISTORY, history)
    (job.step.folder / LATEST).unlink(missing_ok=True)  # an older result's
    if runtime.keep_checkpoint:
        save_epoch(claim.draft, *last_whole_epoch(work)[:2])
    details = {
        "chosen_epoch": _chosen(history)["epoch"],
        "restarted": restarted,
        "lineage": asdict(lineage),
        "compiled": hardware.compile,
    }
    if encodings := [above for above in upstream if above.stage == "encode"]:
        details["encode_seconds"] = sum(above.finished - above.started for above in encodings)
    files = [WEIGHTS, VOCABULARY, HISTORY, *lineage.fingerprints]
    if job.sources.configs:
        write_json(claim.draft / CONFIGS, job.sources.configs)
        files.append(CONFIGS)
    facts = hardware.facts() | {"precision": "+".join(precisions)}
    claim.publish(files, upstream, started, sources, details=details, **facts)


def validator(job: TrainJob, model: Captioner, vocabulary: Vocabulary) -> Callable[[], Epoch]:
    if job.val is None:
        return dict
    # Never Java's tokenizer here: the chosen epoch must not depend on what a node has installed.
    features, width = audio_of(job.val), job.experiment.train.validation_beam
    characters = job.experiment.train.characters
    split, longest = (
        (spelled_out, _VALIDATION_LETTERS) if characters else (split_in_process, _VALIDATION_TOKENS)
    )
    references = [list(map(split, clip)) for clip in job.val.split.captions]
    ngrams = ReferenceNgrams(references)
    cider, bleu, rouge = CiderD(ngrams), Bleu(ngrams), RougeL(references)

    def validate() -> Epoch:
        captions = list(map(split, caption_clips(model, vocabulary, features, width, longest)))
        scores = {"cider_d": cider(captions), "rouge_l": rouge(captions)}
        scores |= {f"bleu_{order}": score for order, score in enumerate(bleu(captions), start=1)}
        return {f"val_{name}": score.corpus for name, score in scores.items()}

    return validate


def _chosen(history: Sequence[Epoch]) -> Epoch:
    """The best epoch on validation; of equals, the earliest. Without validation, the last."""
    if "val_cider_d" not in history[-1]:
        return history[-1]
    return max(history, key=lambda entry: entry["val_cider_d"])
