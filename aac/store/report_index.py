"""What a report's folder says of itself: the plan that it shows, and the files that aac wrote."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from aac.common.files import read_json, write_json
from aac.common.shared_disk import exists
from aac.store.layout import FORMAT, check_format, plan_label, report_folder

INDEX = ".aac-report.json"
#: The one folder inside a report's, with a file for each table.
TABLES = "tables"
#: In bytes. MLflow takes no longer description.
LONGEST_SUMMARY = 5000


@dataclass(frozen=True)
class ReportIndex:
    #: The id of the plan. It is empty where that is not known.
    plan: str = ""
    #: By name, the SHA-256 of each file as it was written; two while it is being replaced.
    #: Format 1 kept no such record, and has None.
    files: dict[str, list[str]] | None = None
    #: How many finished runs it shows.
    done: int = 0
    #: For MLflow: the answer and the main table in Markdown, the lead metric, and the
    #: configuration that validation chose in each block.
    summary: str = ""
    metric: str = ""
    chosen: list[str] = field(default_factory=list)
    #: In a report's `paper` folder: the flags with which it is written again, by their names.
    flags: dict[str, Any] = field(default_factory=dict)
    format: int = FORMAT

    def save(self, folder: Path) -> None:
        write_json(folder / INDEX, asdict(self))


def read_index(folder: Path) -> ReportIndex:
    """A folder without a readable index has an empty one."""
    try:
        content = read_json(folder / INDEX)
        found = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError):
        return ReportIndex()
    check_format(found, folder / INDEX)
    known = {each.name for each in fields(ReportIndex)} - {"format"}
    return ReportIndex(**{key: value for key, value in content.items() if key in known})


def report_names(folder: Path) -> list[str]:
    """The names of all that lies where a report's files may, as the index writes them."""
    paths = [*folder.glob("*"), *folder.glob(f"{TABLES}/*")]
    return sorted(path.relative_to(folder).as_posix() for path in paths if not path.is_dir())


def folder_showing(root: Path, sweep: str, plan: str) -> Path | None:
    """Where the report of one of a sweep's plans is, if it has one."""
    usual, own = report_folder(root, sweep), report_folder(root, plan_label(sweep, plan))
    if exists(usual) and read_index(usual).plan in (plan, ""):
        return usual
    return own if exists(own) else None
