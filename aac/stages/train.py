"""From features and proxies to the weights of the epoch with the best validation CIDEr-D."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from aac.config.runtime import Runtime
from aac.data.features import Features
from aac.data.vocabulary import Vocabulary, spelled_out
from aac.metrics.cider import CiderD
from aac.metrics.ptb import split_in_process
from aac.models.captioner import Captioner
from aac.stages.assembly import make_trainer, new_vocabulary
from aac.stages.jobs import TrainJob
from aac.store.files import digest, write_json
from aac.store.fingerprint import fingerprint
from aac.store.layout import CONFIGS, HISTORY, VOCABULARY, WEIGHTS
from aac.training.caption_loop import CaptionTrainer
from aac.training.captioning import caption_clips
from aac.training.checkpoint import prefixed, save_tensors, section
from aac.training.epochs import last_whole_epoch, save_epoch
from aac.training.hardware import Hardware, claim_hardware

Epoch = dict[str, float]

# Fixed, so that the `decode` settings never decide which epoch is kept.
_VALIDATION_TOKENS, _VALIDATION_LETTERS = 30, 120


def run_train(
    job: TrainJob,
    runtime: Runtime,
    redo: Collection[str] = (),
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> None:
    """Train, continuing from the last finished epoch if an earlier attempt was stopped."""
    with job.step.claim():
        if job.step.is_due(redo):
            _train(job, claim_hardware(runtime, job.experiment.train.precision), on_epoch)


def _train(job: TrainJob, hardware: Hardware, on_epoch: Callable[[Epoch], None]) -> None:
    started, work = time.time(), job.step.work
    upstream = [above.step.require() for above in job.upstream]
    vocabulary = new_vocabulary(job)
    trainer = make_trainer(job, vocabulary, hardware)
    validate = _validator(job, trainer.model, vocabulary)

    # A checkpoint from other code, data or number type would continue as a run that is neither.
    made_from = [above.content for above in upstream]
    basis = digest([fingerprint("train"), hardware.precision, made_from])
    history, best, restarted = _resume(trainer, work, basis)
    for epoch in range(len(history), job.experiment.train.epochs):
        begun = time.perf_counter()
        entry = {"epoch": epoch + 1, **trainer.run_epoch(epoch), **validate()}
        history.append(entry | {"seconds": time.perf_counter() - begun})
        if _chosen(history) is history[-1]:
            weights = trainer.model.state_dict()
            best = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
        notes = {"basis": basis, "history": history}
        save_epoch(work, trainer.state() | prefixed("best", best), notes)
        write_json(work / HISTORY, history)
        on_epoch(history[-1])

    save_tensors(work / WEIGHTS, best)
    write_json(work / VOCABULARY, vocabulary.stored())
    write_json(work / HISTORY, history)
    details = {
        "chosen_epoch": _chosen(history)["epoch"],
        "restarted": restarted,
        "lineage": asdict(job.lineage),
    }
    files = [WEIGHTS, VOCABULARY, HISTORY]
    if job.sources.configs:
        write_json(work / CONFIGS, job.sources.configs)
        files.append(CONFIGS)
    job.step.publish(files, upstream, started, details=details, **hardware.facts())


def _validator(job: TrainJob, model: Captioner, vocabulary: Vocabulary) -> Callable[[], Epoch]:
    if job.val is None:
        return dict
    # Never Java's tokenizer here: the chosen epoch must not depend on what a node has installed.
    features, width = Features(job.val.step.folder), job.experiment.train.validation_beam
    characters = job.experiment.train.characters
    split, longest = (
        (spelled_out, _VALIDATION_LETTERS) if characters else (split_in_process, _VALIDATION_TOKENS)
    )
    cider = CiderD([list(map(split, clip)) for clip in job.val.split.captions])

    def validate() -> Epoch:
        captions = caption_clips(model, vocabulary, features, width, longest)
        return {"val_cider_d": cider(list(map(split, captions))).corpus}

    return validate


def _chosen(history: Sequence[Epoch]) -> Epoch:
    """The best epoch on validation; of equals, the earliest. Without validation, the last."""
    if "val_cider_d" not in history[-1]:
        return history[-1]
    return max(history, key=lambda entry: entry["val_cider_d"])


def _resume(
    trainer: CaptionTrainer, folder: Path, basis: str
) -> tuple[list[Epoch], dict[str, Tensor], str | None]:
    """The epochs so far, the best weights so far, and why the last checkpoint was not used."""
    tensors, notes, damaged = last_whole_epoch(folder)
    if not tensors:
        return [], {}, "started afresh: its checkpoint was damaged" if damaged else None
    if notes["basis"] != basis:
        why = "its checkpoint came from other source, features or number type"
        return [], {}, f"started afresh: {why}"
    trainer.restore(tensors)
    history = notes["history"]
    remark = f"continued after epoch {len(history)}: the next one's checkpoint was damaged"
    return history, section("best", tensors), remark if damaged else None
