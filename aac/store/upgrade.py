"""Bring a root of format 1 up to today's format. Nothing that it holds is rewritten."""

from contextlib import suppress
from pathlib import Path

from aac.store.layout import report_folder
from aac.store.looks import record_look
from aac.store.manifest import readable_manifests
from aac.store.report_index import INDEX, ReportIndex
from aac.store.root import stored_format


def upgrade_root(root: Path) -> None:
    """Format 1 recorded neither the seeds that were reported nor the plan behind a report."""
    if stored_format(root) != 1:
        return
    for manifest in sorted(readable_manifests(root), key=lambda each: len(each.seeds)):
        record_look(root, manifest)
        folder = report_folder(root, manifest.name)
        # A root that cannot be written is refused, with its remedy, where a sweep needs to write.
        with suppress(OSError):
            if folder.is_dir() and not (folder / INDEX).exists():
                ReportIndex(manifest.plan).save(folder)
