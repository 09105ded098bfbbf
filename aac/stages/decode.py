"""From a run's weights to its captions for the validation and test clips."""

import time
from collections.abc import Collection

from aac.config.runtime import Runtime
from aac.data.features import Features
from aac.data.vocabulary import Vocabulary
from aac.models.captioner import Captioner
from aac.stages.jobs import DecodeJob
from aac.store.files import read_json, write_csv
from aac.store.layout import CAPTION_COLUMNS, VOCABULARY, WEIGHTS, captions_file
from aac.training.captioning import caption_clips
from aac.training.checkpoint import load_tensors
from aac.training.hardware import claim_hardware


def run_decode(job: DecodeJob, runtime: Runtime, redo: Collection[str] = ()) -> None:
    with job.step.claim():
        if not job.step.is_due(redo):
            return
        started, hardware = time.time(), claim_hardware(runtime)
        training, settings = job.training, job.training.experiment.decode
        upstream = [above.step.require() for above in (training, *job.splits)]
        vocabulary = Vocabulary(read_json(training.step.folder / VOCABULARY))
        model = Captioner(training.experiment, len(vocabulary), training.seed)
        model.load_state_dict(load_tensors(training.step.folder / WEIGHTS)[0])
        hardware.place(model)
        files = []
        for source in job.splits:
            features = Features(source.step.folder)
            captions = caption_clips(
                model, vocabulary, features, settings.beam, settings.max_tokens
            )
            names = [clip.name for clip in source.split.clips]
            files.append(captions_file(source.split.name))
            write_csv(job.step.work / files[-1], CAPTION_COLUMNS, zip(names, captions, strict=True))
        job.step.publish(files, upstream, started, **hardware.facts())
