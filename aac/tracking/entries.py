"""The mirror's runs as MLflow holds them, and how they are found again."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from aac.common.errors import InputError

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

#: The tag by which a run is found again. Runs without it are the user's own, and are left alone.
KEY = "aac.key"
#: The tag that a parent run and its children share.
FAMILY = "aac.family"
#: On the experiment and each run: the version of what the tags hold. Without it, 1.
FORMAT_TAG, FORMAT = "aac.format", 1
#: On the run of each configuration that the present plan has, and on those that validation chose.
IN_TABLE, BEST = "in_table", "best"
PARENT = "mlflow.parentRunId"
RUNNING = "attributes.status = 'RUNNING'"
# MLflow builds an object for each parameter of each run on a page.
_PAGE = 100


@dataclass(slots=True)
class MirroredRun:
    run_id: str
    name: str
    status: str
    #: In milliseconds since 1970.
    started: int
    #: The link to its files.
    artifacts: str
    tags: dict[str, str]
    #: The names of its parameters.
    params: tuple[str, ...]
    #: Each metric's value at its highest step.
    latest: dict[str, float]

    @classmethod
    def of(cls, run: "Run") -> "MirroredRun":
        info, data = run.info, run.data
        return cls(
            info.run_id,
            info.run_name,
            info.status,
            info.start_time,
            info.artifact_uri,
            {sys.intern(name): value for name, value in data.tags.items()},
            tuple(map(sys.intern, data.params)),
            {sys.intern(name): value for name, value in data.metrics.items()},
        )


def of_family(family: str) -> str:
    return f"tags.`{FAMILY}` = '{family}'"


def search(
    client: Callable[[], "MlflowClient"], experiment_id: str, condition: str = ""
) -> Iterator[MirroredRun]:
    """The mirror's runs. Pages shift if runs are created or deleted meanwhile."""
    options: dict[str, Any] = {"filter_string": condition, "max_results": _PAGE}
    for run in all_pages(lambda **page: client().search_runs([experiment_id], **options, **page)):
        if KEY in run.data.tags:
            check_format(run.data.tags, f"The run '{run.info.run_name}'")
            yield MirroredRun.of(run)


def all_pages(fetch: Callable[..., Any]) -> Iterator[Any]:
    yield from (page := fetch(page_token=None))
    while page.token:
        yield from (page := fetch(page_token=page.token))


def by_key(entries: Iterable[MirroredRun]) -> tuple[dict[str, MirroredRun], list[MirroredRun]]:
    """One run for each key, the same in every process, and the remaining duplicates.

    Duplicates come from a retried request, an interrupted replacement, or a restored run.
    """

    def rank(entry: MirroredRun) -> tuple[bool, int, str]:
        return bool(entry.params) or entry.status != "RUNNING", entry.started, entry.run_id

    distinct = {entry.run_id: entry for entry in entries}.values()
    chosen = {entry.tags[KEY]: entry for entry in sorted(distinct, key=rank)}
    return chosen, [entry for entry in distinct if chosen[entry.tags[KEY]] is not entry]


def check_format(tags: Mapping[str, str], what: str) -> None:
    found = tags.get(FORMAT_TAG, "1")
    if not found.isdecimal() or int(found) > FORMAT:
        raise InputError(
            f"{what} is mirrored in format {found}, and this aac-sweep knows up to format "
            f"{FORMAT}. Upgrade aac-sweep, or use another MLflow store."
        )
