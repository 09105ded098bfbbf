"""Refuse a cluster with a node that does not see what the driver sees."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from aac.config.errors import InputError, listed
from aac.data.corpus import Split
from aac.stages.jobs import Sources
from aac.sweep import node_view

_PATIENCE = 600


class NodeCheck:
    """Each call checks the nodes that have joined since the last."""

    def __init__(
        self,
        root: Path,
        splits: Iterable[Split],
        sources: Iterable[Sources],
        say: Callable[[str], None],
    ) -> None:
        self._root, self._splits, self._say = root, list(splits), say
        parts = (part for each in sources for part in (each.encoder, each.decoder, each.init))
        self._weights = sorted({part.path for part in parts if part})
        self._checked: set[str] = set()
        self._first: node_view.View | None = None

    def __call__(self) -> None:
        new = {
            node["NodeID"]: node
            for node in ray.nodes()
            if node["Alive"]
            and node["Resources"].get("CPU")
            and node["NodeID"] not in self._checked
        }
        if new:
            clips = (clip for split in self._splits for clip in split.clips)
            question = node_view.ask(self._root, clips, self._weights)
            try:
                faults = self._faults(question, new)
            finally:
                question.sign.unlink(missing_ok=True)
            if faults:
                raise InputError("\n".join(faults))
            self._checked |= new.keys()

    def _faults(self, question: node_view.Question, nodes: dict[str, Any]) -> list[str]:
        task, asked = ray.remote(num_cpus=0)(node_view.look), ray.put(question)
        answers = {
            key: task.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(key, soft=False)
            ).remote(asked)
            for key in nodes
        }
        ours, faults = node_view.look(question), []
        first = self._first = self._first or ours
        ray.wait(list(answers.values()), num_returns=len(answers), timeout=_PATIENCE)
        for key, answer in answers.items():
            node = nodes[key]
            name = f"Node {node['NodeManagerHostname']} ({node['NodeManagerAddress']}, {key[:8]})"
            try:
                theirs = ray.get(answer, timeout=0)
            except RayError as error:
                if any(each["NodeID"] == key and each["Alive"] for each in ray.nodes()):
                    faults.append(f"{name} {_trouble(error)}")
                continue
            found = node_view.differences(question, ours, theirs, first)
            faults += [f"{name} {difference}." for difference in found]
            if versions := node_view.other_versions(ours, theirs):
                self._say(f"warning: {name} has {listed(versions)}.")
        return faults


def _trouble(error: RayError) -> str:
    if isinstance(error, TimeoutError):
        return f"did not answer in {_PATIENCE} s. Check its disks, or take it out of the cluster."
    cause = str(error.cause if isinstance(error, RayTaskError) else error).strip().splitlines()
    return f"cannot run aac-sweep ({(cause or [repr(error)])[-1]}). Install the same one there."
