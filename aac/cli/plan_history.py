"""The lines of `aac status` that tell a sweep's earlier plans from its current one."""

import time
from collections.abc import Iterator
from pathlib import Path

from aac.common.errors import count, listed
from aac.config.experiment import key_of
from aac.config.fields import show
from aac.config.settings import NONE
from aac.store.ancestry import corpus_of
from aac.store.layout import plan_label
from aac.store.manifest import Configuration, Manifest, earlier_plans
from aac.store.report_index import folder_showing


def earlier_plan_lines(root: Path, current: Manifest) -> Iterator[str]:
    plans = [] if current.replaced else earlier_plans(root, current.name)
    if plans:
        label = plan_label(current.name, current.plan)
        yield f"  current plan  {label}: {_design(current, plans[0])}"
    for plan in plans:
        runs = [run for each in plan.configurations for run in each.runs]
        done = sum(
            all(own.steps(root)[2].record() for own in (run, *map(run.on, run.tests)))
            for run in runs
        )
        until = time.strftime("%Y-%m-%d %H:%M", time.localtime(plan.replaced))
        folder = folder_showing(root, plan.name, plan.plan)
        report = f"report in {folder.relative_to(root)}" if folder else "no report"
        yield f"  earlier plan  {plan.label}: {_design(plan, current)}"
        yield f"{'':16}{done} of {len(runs)} runs done, {report}; current until {until}"


def _design(plan: Manifest, other: Manifest) -> str:
    """Describe the plan's size, and how it differs from `other`."""
    size = count(len(plan.configurations), "configuration")
    parts = [f"{size}, {plan.seeds_text}"]
    ours, theirs = _values(plan), _values(other)
    apart = [f"{key}={','.join(own)}" for key, own in ours.items() if theirs.get(key) != own]
    their_data = _data(other)
    apart += [
        f"{name} with digest {','.join(each[:8] for each in sorted(own))}"
        for name, own in _data(plan).items()
        if their_data.get(name, own) != own
    ]
    baselines = [dict.fromkeys(block.baseline for block in each.blocks) for each in (plan, other)]
    apart += [f"baseline {name}" for name in baselines[0] if name not in baselines[1]]
    return "; ".join([*parts, listed(apart, 6)] if apart else parts)


def _values(plan: Manifest) -> dict[str, list[str]]:
    """By setting, the values that it takes."""
    values: dict[str, dict[str, None]] = {}
    for configuration in plan.configurations:
        for key, value in _settings(plan, configuration):
            values.setdefault(key, {})[value] = None
    return {key: list(own) for key, own in values.items()}


def _settings(plan: Manifest, configuration: Configuration) -> Iterator[tuple[str, str]]:
    """With `parent.KEY` for each setting in which its parent differs from it, and so on upwards."""
    parents = configuration.parents
    yield "corpus", corpus_of(plan, configuration)
    yield "test_on", "+".join(configuration.tests) or NONE
    yield "parent", parents[-1].name if parents else NONE
    chain = [configuration.settings, *(parent.settings for parent in reversed(parents))]
    for depth, own in enumerate(chain):
        said = ("train.corpus", "train.init") if depth < len(parents) else ("train.corpus",)
        for path, value in own.items():
            if path not in said and not (depth and chain[depth - 1].get(path) == value):
                yield "parent." * depth + key_of(path), show(value)


def _data(plan: Manifest) -> dict[str, set[str]]:
    """The digests of each corpus, parent and further test set."""
    clips = {test_set.corpus: test_set.clips for test_set in plan.test_sets}
    digests: dict[str, set[str]] = {}
    for each in plan.configurations:
        own = {f"corpus {corpus_of(plan, each)}": each.data or plan.corpus_digest}
        own |= {f"parent {parent.name}": parent.data for parent in each.parents}
        own |= {f"test set {name}": clips.get(name, "") for name in each.tests}
        for name, digest in own.items():
            digests.setdefault(name, set()).add(digest)
    return digests
