"""The comparisons. Each also notes what its stage would cost in a sweep on Clotho."""

import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from aac.stages.base import with_upstream
from aac.stages.features import AudioJob
from aac.stages.train import TrainJob
from aac.training.hardware import Hardware
from benchmarks import baseline_side, generate_side, product_side, projection, recipe_sides
from benchmarks.machine import matmul_rate
from benchmarks.projection import Costs
from benchmarks.same_weights import for_baseline
from benchmarks.sides import Side, Timing, in_turn
from benchmarks.talking import talking_decoder, talking_recipe
from benchmarks.workload import (
    CAPTIONS,
    HELD_OUT_CLIPS,
    PAPER_BATCH,
    TRAIN_CLIPS,
    Scale,
    batch_of,
    texts,
    timed_steps,
    write_corpus,
)

Results = dict[str, dict[str, Any]]

BASELINE, PRODUCT = "baseline", "aac_sweep"
#: In fp32, and where a half type is native.
TARGETS = {
    "train": (1.25, 2.5),
    "train_all_captions": (5.5, 11),
    "train_frozen": (30, 30),
    "train_stored": (2, 2),
    "beam": (20, 20),
    "beam_batched": (20, 20),
    "score": (10, 10),
    "sweep": (6, 12),
}
#: The projected sweep does not need these.
_OF_THE_RECIPE = ("train_stored", "beam_batched")
_NO_JAVA = "pycocoevalcap needs `java` on the PATH"


class Comparisons:
    def __init__(self, scale: Scale, hardware: Hardware, folder: Path) -> None:
        self._scale, self._hardware, self._folder = scale, hardware, folder
        self._device = hardware.device.type
        self._runtime = product_side.runtime_on(self._device, hardware.compile)
        self._costs = {BASELINE: Costs(), PRODUCT: Costs()}
        # Without the encoder's gradients a larger batch fits, and a step's fixed costs matter.
        larger = min(PAPER_BATCH, 4 * scale.batch)
        self._frozen = replace(
            scale, batch=larger, steps=max(1, scale.steps * scale.batch * 2 // larger)
        )
        kinds = [
            (each, sorting, False) for each in (scale, self._frozen) for sorting in (False, True)
        ]
        kinds.append((scale, True, True))
        steps = [step for kind in kinds for step in timed_steps(*kind)]
        lengths = [scale.tenths[1], *(sample.clip for step in steps for sample in step)]
        self._corpus = write_corpus(folder, lengths, scale.lengths(scale.validation_clips))
        #: The seconds that each shared step took.
        self._made: dict[str, float] = {}

    def run(self, say: Callable[[str], None], only: str | None = None) -> Results:
        """`only` is a name of `TARGETS`. The sweep is projected from all the others."""
        parts = {
            ("train", "train_all_captions"): self.training,
            ("train_frozen",): self.frozen,
            ("train_stored",): self.stored,
            ("beam",): self.beam,
            ("beam_batched",): self.batched_beam,
            ("score",): self.text,
        }
        results: Results = {}
        for names, compare in parts.items():
            if only in (None, *names) or (only == "sweep" and names[0] not in _OF_THE_RECIPE):
                say(f"Timing {' and '.join(names)}")
                results |= compare()
        if only in (None, "sweep"):
            results |= self.sweep()
        half = self._hardware.precision in ("bf16", "fp16")
        return {name: result | {"target": TARGETS[name][half]} for name, result in results.items()}

    def training(self) -> Results:
        scale, pairs = self._scale, TRAIN_CLIPS * CAPTIONS
        timed, names = scale.steps * scale.batch, ("train", "train_all_captions")
        with ExitStack() as stack:
            sides = {BASELINE: stack.enter_context(self._baseline_training(scale, frozen=False))}
            for name, every in zip(names, (False, True), strict=True):
                sides[name] = stack.enter_context(
                    self._training(scale, {"train.all_captions": every})
                )
            in_turn(sides, 1, "warm_up")
            steps = in_turn(sides, scale.rounds, "steps")
            self._costs[BASELINE].sound = sides[BASELINE].seconds("read_sounds")
            self._costs[BASELINE].sound /= scale.validation_clips
            in_turn(sides, 1, "validate")
            validations = in_turn(sides, 1, "validate")
            saves = in_turn(sides, 1, "save", self._folder)
            memory = {name: side.peak_memory() for name, side in sides.items()}
            rate = sides["train"].call("flops") / steps["train"].median
        counts = {BASELINE: pairs, "train": pairs, "train_all_captions": TRAIN_CLIPS}
        epochs = {name: steps[name].times(counts[name] / timed) for name in sides}
        for side, name in ((BASELINE, BASELINE), (PRODUCT, names[1])):
            costs = self._costs[side]
            costs.start, costs.epoch = sides[name].start_seconds, epochs[name].median
            costs.checkpoint = saves[name].median
            split = validations[name].median * HELD_OUT_CLIPS / scale.validation_clips
            costs.captioning = (split, split, split)
        results = {name: _compared("an epoch of Clotho", name, epochs, memory) for name in names}
        peak = matmul_rate(self._hardware)
        results["train"] |= {"flops": rate, "matmul_flops": peak, "matmul_share": rate / peak}
        return results

    def frozen(self) -> Results:
        scale, stored = self._frozen, {"encoder.stored": True}
        with (
            self._baseline_training(scale, frozen=True) as plain,
            self._training(scale, stored) as ours,
        ):
            sides = {BASELINE: plain, PRODUCT: ours}
            in_turn(sides, 1, "warm_up")
            steps = in_turn(sides, scale.rounds, "steps")
            memory = {name: side.peak_memory() for name, side in sides.items()}
        share = TRAIN_CLIPS * CAPTIONS / (scale.steps * scale.batch)
        epochs = {name: timing.times(share) for name, timing in steps.items()}
        result = _compared("an epoch of Clotho", PRODUCT, epochs, memory)
        result["batch"] = scale.batch
        result["storing_seconds"] = self._per_clip(self._job(stored).train[0]) * TRAIN_CLIPS
        return {"train_frozen": result}

    def stored(self) -> Results:
        scale, precision = self._scale, self._hardware.precision
        given = scale, scale.recipe_batch
        with (
            Side(recipe_sides.PlainTraining, *given, self._device, precision) as plain,
            Side(recipe_sides.Training, *given, self._runtime, precision, trial=True) as ours,
        ):
            sides = {BASELINE: plain, PRODUCT: ours}
            in_turn(sides, 1, "step")
            steps = in_turn(sides, scale.rounds, "step")
            memory = {name: side.peak_memory() for name, side in sides.items()}
        share = TRAIN_CLIPS / (recipe_sides.BATCHES * scale.recipe_batch)
        epochs = {name: timing.times(share) for name, timing in steps.items()}
        return {"train_stored": _compared("an epoch of Clotho", PRODUCT, epochs, memory)}

    def batched_beam(self) -> Results:
        scale, file = self._scale, self._folder / "beam.pt"
        weights, clips = talking_recipe(scale.lengths(scale.split_clips))
        stride = -(-len(clips) // scale.recipe_batch)
        given = {
            BASELINE: (recipe_sides.PlainBeam, for_baseline(weights), clips[::stride]),
            PRODUCT: (recipe_sides.Beam, weights, clips),
        }
        with ExitStack() as stack:
            sides = {}
            for name, (kind, *content) in given.items():
                torch.save(content, file)
                side = Side(kind, file, self._device, trial=name == PRODUCT)
                sides[name] = stack.enter_context(side)
            captions = {name: side.call("search") for name, side in sides.items()}
            taken = in_turn(sides, scale.rounds, "search")
            memory = {name: side.peak_memory() for name, side in sides.items()}
        timings = {name: each.times(1 / len(captions[name])) for name, each in taken.items()}
        pairs = list(zip(captions[BASELINE], captions[PRODUCT][::stride], strict=True))
        result = _compared("a clip", PRODUCT, timings, memory)
        result |= {"clips": len(pairs), "same_captions": sum(a == b for a, b in pairs)}
        return {"beam_batched": result | {"mean_words": fmean(map(len, captions[PRODUCT]))}}

    def beam(self) -> Results:
        scale, folder = self._scale, self._folder
        weights, clips = talking_decoder(scale.lengths(scale.split_clips))
        sample = clips[:: scale.beam_stride]
        given = {
            BASELINE: (baseline_side.Beam, for_baseline(weights), sample),
            PRODUCT: (product_side.Beam, weights, clips),
            "generate": (generate_side.Beam, weights, sample),
            "sample": (product_side.Beam, weights, sample),
        }
        with ExitStack() as stack:
            sides = {}
            for name, (kind, *content) in given.items():
                torch.save(content, folder / "beam.pt")
                sides[name] = stack.enter_context(
                    Side(kind, folder / "beam.pt", self._device, trial=kind is product_side.Beam)
                )
            captions = {name: side.call("search") for name, side in sides.items()}
            taken = in_turn(sides, scale.rounds, "search")
            narrow = [sides[BASELINE].seconds("search", width) / len(sample) for width in (1, 2)]
            memory = {name: side.peak_memory() for name, side in sides.items()}
        timings = {name: each.times(1 / len(captions[name])) for name, each in taken.items()}
        costs, widths = self._costs[BASELINE], (*narrow, timings[BASELINE].median)
        one, two, three = (costs.captioning[0] + seconds * HELD_OUT_CLIPS for seconds in widths)
        costs.captioning = one, two, three

        def same(name: str) -> int:
            pairs = zip(captions[name], captions[PRODUCT][:: scale.beam_stride], strict=True)
            return sum(theirs == ours for theirs, ours in pairs)

        result = _compared("a clip", PRODUCT, timings, memory)
        result |= {"clips": len(sample), "same_captions": same(BASELINE)}
        result["mean_words"] = fmean(map(len, captions[PRODUCT]))
        result["generate"] = _side(timings["generate"], memory["generate"]) | {
            "ratio": timings["generate"].median / timings["sample"].median,
            "same_captions": same("generate"),
        }
        return {"beam": result}

    def text(self) -> Results:
        scale, made = self._scale, texts(self._scale.split_clips, CAPTIONS + 2)
        references = [[f"{text.capitalize()}." for text in clip[2:]] for clip in made]
        earlier, captions = ([clip[at] for clip in made] for at in (0, 1))
        train = min(scale.stage1_clips, len(made))
        with (
            Side(baseline_side.Text, references, self._device) as plain,
            Side(product_side.Text, references, self._device) as ours,
        ):
            sides, result = {BASELINE: plain, PRODUCT: ours}, {"ratio": None, "why": _NO_JAVA}
            if shutil.which("java"):
                scores = [side.call("score", earlier) for side in sides.values()]
                timings = in_turn(sides, scale.rounds, "score", captions)
                memory = {name: side.peak_memory() for name, side in sides.items()}
                result = _compared(f"{len(made):,} clips", PRODUCT, timings, memory)
                gap = max(abs(scores[0][name] - scores[1][name]) for name in product_side.METRICS)
                result["largest_difference"] = gap
                for name, timing in timings.items():
                    self._costs[name].scoring = timing.median * HELD_OUT_CLIPS / len(made)
            for name, side in sides.items():
                side.call("stage1", 2, 2, 1)
                side.call("word2vec", 2)
                # The difference leaves out what is done once, before and after the epochs.
                val = train * HELD_OUT_CLIPS // TRAIN_CLIPS
                one, two = (side.seconds("stage1", train, val, epochs) for epochs in (1, 2))
                epoch = max(0, two - one)
                self._costs[name].stage1_epoch = epoch * TRAIN_CLIPS / train
                self._costs[name].word2vec = side.seconds("word2vec", train) * TRAIN_CLIPS / train
        return {"score": result}

    def sweep(self) -> Results:
        costs = self._costs
        costs[PRODUCT].sound = self._per_clip(self._job({}).train[0])
        stages = {
            BASELINE: projection.baseline_stages(costs[BASELINE]),
            PRODUCT: projection.product_stages(costs[PRODUCT]),
        }
        totals = {name: sum(each.values()) for name, each in stages.items()}
        distinct = sum(projection.baseline_stages(costs[BASELINE], projection.DISTINCT).values())
        result = {
            "ratio": totals[BASELINE] / totals[PRODUCT],
            "projection": True,
            "of": "the M × λ grid on Clotho",
            "ratio_on_distinct_cells": distinct / totals[PRODUCT],
        }
        sides = {name: {"seconds": totals[name], "stages": stages[name]} for name in stages}
        return {"sweep": result | sides}

    def _job(self, settings: Mapping[str, object]) -> TrainJob:
        chosen = {"train.precision": self._hardware.precision, **settings}
        return product_side.training_job(self._folder, self._corpus, chosen)

    def _training(self, scale: Scale, settings: Mapping[str, object]) -> Side:
        job = self._job(settings)
        for above in with_upstream(job.reads):
            started = time.perf_counter()
            above.run(self._runtime)
            self._made.setdefault(above.step.key, time.perf_counter() - started)
        torch.set_num_threads(self._runtime.cpus)
        every = job.experiment.train.all_captions
        longest = [batch_of([scale.tenths[1]] * scale.batch, every)]
        return Side(
            product_side.Training,
            job,
            timed_steps(scale, True, every),
            longest,
            self._runtime,
            trial=True,
        )

    def _baseline_training(self, scale: Scale, frozen: bool) -> Side:
        longest = [batch_of([scale.tenths[1]] * scale.batch, False)]
        given = self._corpus, timed_steps(scale, sorting=False), longest, self._device, frozen
        return Side(baseline_side.Training, *given)

    def _per_clip(self, job: AudioJob) -> float:
        """A shared step's seconds for a clip of the mean length."""
        sound = sum(clip.seconds for clip in job.split.clips)
        return self._made[job.step.key] / sound * fmean(self._scale.tenths) / 10


def _compared(
    of: str, ours: str, timings: Mapping[str, Timing], memory: Mapping[str, Mapping[str, float]]
) -> dict[str, Any]:
    ratios = [a / b for a, b in zip(timings[BASELINE].rounds, timings[ours].rounds, strict=True)]
    return {
        "ratio": timings[BASELINE].median / timings[ours].median,
        "ratio_range": [min(ratios), max(ratios)],
        "of": of,
        BASELINE: _side(timings[BASELINE], memory[BASELINE]),
        PRODUCT: _side(timings[ours], memory[ours]),
    }


def _side(timing: Timing, memory: Mapping[str, float]) -> dict[str, Any]:
    return {"seconds": timing.median, "range": [min(timing.rounds), max(timing.rounds)], **memory}
