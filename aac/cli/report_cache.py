"""Whether a finished sweep's report and MLflow's copy are still as its last command left them.

Drawing the figures and loading MLflow would take most of a command that has nothing else to do.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from aac.common.files import digest, write_text
from aac.common.machine import PACKAGE, cache_folder
from aac.planning.plan import Plan
from aac.store.cancellations import cancellation_files
from aac.store.layout import MARKER, report_folder, runs_folder
from aac.store.looks import with_looks
from aac.tracking.backend import Backend


def _stamp(paths: Iterable[Path]) -> str:
    seen = {}
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            seen[str(path)] = status.st_size, status.st_mtime_ns
    return digest(seen)


#: Taken at import, because the source may be edited while a sweep runs.
_SOURCE = _stamp(path for path in PACKAGE.rglob("*.*") if path.suffix != ".pyc")


class ReportCache:
    """Make it before the results are read for a report."""

    def __init__(self, plan: Plan) -> None:
        self._plan, root = plan, plan.root
        self._path = cache_folder() / "receipts" / digest([str(root), plan.manifest.name])
        read: list[Path] = []
        for block in plan.manifest.blocks:
            runs = (run for each in block.configurations for run in each.scored)
            read += (run.steps(root)[2].folder / MARKER for run in runs)
            read += (runs_folder(root) / "clips" / block.clips).glob("*.*")
        read += cancellation_files(root, plan.manifest.name)
        self._inputs = digest([_SOURCE, with_looks(root, plan.manifest).as_json(), _stamp(read)])

    def leave(self, link: str) -> None:
        """`link` is the line that leads to MLflow's page, which only MLflow can give."""
        with suppress(OSError):
            if outputs := self._outputs():
                write_text(self._path, f"{self._inputs} {outputs}\n{link}")

    def link(self) -> str | None:
        """The line that was left, if nothing has changed since."""
        try:
            stamps, _, link = self._path.read_text(encoding="utf-8").partition("\n")
            return link if stamps == f"{self._inputs} {self._outputs()}" else None
        except (OSError, ValueError):
            return None

    def _outputs(self) -> str | None:
        """None if MLflow is a server, which could lose runs without any local file changing."""
        root = self._plan.root
        if (database := Backend(root).database) is None:
            return None
        report = report_folder(root, self._plan.manifest.name).rglob("*")
        return _stamp([database, Path(f"{database}-wal"), *report])
