"""The train stage's work: epochs, validation, checkpoints, and the weights that are kept."""

from __future__ import annotations

import time
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from aac.common.errors import cause_of, may_be_gpu_memory
from aac.common.files import digest, write_json
from aac.config.experiment import plugins_of
from aac.config.settings import BY_LOSS
from aac.data.vocabulary import Vocabulary
from aac.models.captioner import Captioner
from aac.stages.assembly import agree, make_trainer, new_vocabulary, probe
from aac.stages.base import Context, Outputs
from aac.stages.fitting import gpu_room, reason_to_checkpoint, release_memory
from aac.stages.lineage import keep_fingerprints, parent_details
from aac.stages.resuming import resume, save
from aac.stages.validation import Validator
from aac.store.layout import CONFIGS, FORMAT, HISTORY, PAUSE, VOCABULARY, WEIGHTS
from aac.store.steps import Claim
from aac.training.best_epoch import best_epoch
from aac.training.checkpoint import LATEST, last_whole_epoch, save_epoch, save_tensors
from aac.training.hardware import claim_hardware

if TYPE_CHECKING:
    from aac.stages.train import TrainJob


class _RanOut(NamedTuple):
    """All that is kept of an attempt that ran out of GPU memory. A traceback would hold tensors."""

    share: int
    restarted: str | None


def train(job: TrainJob, claim: Claim, context: Context) -> Outputs | None:
    """Continue from the last finished epoch if an earlier attempt was stopped."""
    with closing(Validator(job, job.val)) as validator:
        made = _attempt(job, claim, context, validator, None)
        if isinstance(made, _RanOut):
            # The half-done step has changed statistics and generators, so nothing of it is kept.
            release_memory()
            made = _attempt(job, claim, context, validator, made)
    if context.runtime.gpus:
        release_memory()  # decoding and the next trial use the same process
    assert not isinstance(made, _RanOut)
    return made


def _attempt(
    job: TrainJob, claim: Claim, context: Context, validator: Validator, ran_out: _RanOut | None
) -> Outputs | _RanOut | None:
    runtime, until = context.runtime, context.until
    work, epochs = job.step.work, job.experiment.train.epochs
    hardware = claim_hardware(runtime, job.experiment.train.precision)
    room = gpu_room(hardware, runtime)
    upstream = [above.step.require() for above in job.reads]
    lineage = replace(job.lineage, fingerprints=keep_fingerprints(job, claim.draft))
    vocabulary = new_vocabulary(job)
    basis = digest([above.content for above in upstream])
    new = partial(make_trainer, job, vocabulary, hardware)
    state = resume(new, job.step, basis, hardware.precision)
    trainer, history, best, _, precisions, restarted, checkpointing = state
    fixed = trainer.model.fixed()
    if ran_out:
        restarted = ran_out.restarted
        checkpointing = checkpointing._replace(ran_out_with=ran_out.share)
        claim.lease.confirm()
        # At once, so that an attempt after a stop need not run out again.
        save(state._replace(restarted=restarted, checkpointing=checkpointing), work, basis)
    elif restarted:
        job.step.note(restarted)
    if reason := reason_to_checkpoint(job, runtime, hardware.precision, room, checkpointing):
        trainer.checkpoint_activations()
        job.step.note(f"activation checkpointing is on from epoch {len(history) + 1}, {reason}")
    for epoch in range(len(history), epochs if until is None else min(until, epochs)):
        begun = time.perf_counter()
        try:
            val_loss = history[-1].get(BY_LOSS) if history else None
            entry = {"epoch": epoch + 1, **trainer.run_epoch(epoch, val_loss)}
            trainer.optimizer.zero_grad()  # validation can use their memory
            entry |= validator(trainer.model, vocabulary)
        except Exception as error:
            may_turn_on = runtime.activation_checkpointing == "auto" and not reason
            if not (room and may_turn_on and may_be_gpu_memory(error)):
                raise
            job.step.note(f"epoch {epoch + 1} ran out of GPU memory: {error}")
            return _RanOut(room.share, restarted)
        history.append(entry | {"seconds": time.perf_counter() - begun})
        if reason:
            checkpointing = checkpointing._replace(epochs=checkpointing.epochs + 1, reason=reason)
        if best_epoch(history, job.experiment) is history[-1]:
            weights = trainer.model.state_dict().items()
            best = {name: t.to("cpu", copy=True) for name, t in weights if name not in fixed}
        claim.lease.confirm()
        state = state._replace(best=best, restarted=restarted, checkpointing=checkpointing)
        save(state, work, basis)
        write_json(work / HISTORY, history)
        context.on_epoch(history[-1])
    if len(history) < epochs:
        write_json(work / HISTORY, history)  # a stop may have come between a checkpoint and this
        write_json(work / PAUSE, {"format": FORMAT})
        return None

    trainer.model.load_state_dict(fixed | best)
    save_tensors(claim.draft / WEIGHTS, fixed | best, _output_check(job, trainer.model, vocabulary))
    write_json(claim.draft / VOCABULARY, vocabulary.stored())
    write_json(claim.draft / HISTORY, history)
    (job.step.folder / LATEST).unlink(missing_ok=True)  # an older result's
    if runtime.keep_checkpoint:
        save_epoch(claim.draft, *last_whole_epoch(work)[:2])
    details = {
        "chosen_epoch": best_epoch(history, job.experiment)["epoch"],
        "restarted": restarted,
        "lineage": asdict(lineage),
        "compiled": hardware.compile,
        "checkpointed_epochs": checkpointing.epochs,
        "checkpointing_reason": checkpointing.reason,
        "trained_parameters": sum(w.numel() for w in trainer.model.parameters() if w.requires_grad),
        "total_parameters": sum(w.numel() for w in trainer.model.parameters()),
        **parent_details(job.parent),
    }
    if encodings := [above for above in upstream if above.stage == "encode"]:
        details["encode_seconds"] = sum(above.finished - above.started for above in encodings)
    files = [WEIGHTS, VOCABULARY, HISTORY, *lineage.fingerprints]
    if job.sources.configs:
        write_json(claim.draft / CONFIGS, job.sources.configs)
        files.append(CONFIGS)
    return Outputs(
        files, hardware.facts() | {"precision": "+".join(precisions), "details": details}
    )


def _output_check(job: TrainJob, model: Captioner, vocabulary: Vocabulary) -> object:
    """None for a plug-in whose outputs are random, or that cannot take the fixed input."""
    outputs = partial(probe, model, vocabulary, job.train[0].frontend)
    try:
        found = outputs()
        if agree(outputs(seed=1) if plugins_of(job.experiment) else found, found):
            return {"outputs": found}
        why = "its outputs are random or not finite"
    except Exception as error:  # a finished training must not be lost to this
        why = cause_of(error)
    job.step.note(f"the weights are stored without a check of their outputs: {why}")
    return None
