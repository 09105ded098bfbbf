"""The description, the tag and the view that show the best configuration in MLflow's page."""

import json
from urllib.parse import urlsplit

from aac.common.files import digest
from aac.metrics.names import BETTER
from aac.store.manifest import Manifest
from aac.store.report_index import LONGEST_SUMMARY, ReportIndex
from aac.tracking.backend import Backend
from aac.tracking.encoding import storable, valid_name
from aac.tracking.entries import BEST, IN_TABLE, KEY
from aac.tracking.experiment import MirroredExperiment
from aac.tracking.family import identity

_DESCRIPTION = "mlflow.note.content"
#: A digest of the description as the mirror wrote it. Any other is the user's, and is kept.
_DESCRIBED = "aac.description"
_VIEW = "aac"
#: Where `mlflow ui` listens.
_LOCAL_PAGE = "http://127.0.0.1:5000"
_NAME_PIXELS, _METRIC_PIXELS, _MOST_AXES = 260, 205, 4


def mirror_overview(experiment: MirroredExperiment, manifest: Manifest, shown: ReportIndex) -> None:
    """`shown` describes the plan's report, and is empty while the plan has none."""
    best = {identity(manifest, row) for row in manifest.configurations if row.name in shown.chosen}
    for key, entry in experiment.entries(f"tags.`{BEST}` = 'true'").items():
        if key not in best:
            experiment.write(entry, entry.name, entry.status, {BEST: ""})
    for key in best:
        for entry in experiment.entries(f"tags.`{KEY}` = '{key}'").values():
            experiment.write(entry, entry.name, entry.status, {BEST: "true"})
    tags = {f"mlflow.sharedViewState.{_VIEW}": _view(manifest, shown)} if shown.metric else {}
    present = experiment.tags.get(_DESCRIPTION, "")
    if not present or digest(present) in experiment.tags.get(_DESCRIBED, ""):
        text = storable(shown.summary, LONGEST_SUMMARY).strip()
        # After a stop between the two writes, either text must still be known as the mirror's.
        if text != present:
            tags |= {_DESCRIBED: f"{digest(present)} {digest(text)}", _DESCRIPTION: text}
    experiment.set_tags(tags)


def _view(manifest: Manifest, shown: ReportIndex) -> str:
    """The configurations, the best on validation first. A test score must not choose."""
    metric = valid_name(shown.metric)
    validation = f"metrics.`chosen_val_{metric}_mean`"
    scores = [validation] if shown.chosen else []
    scores += [f"metrics.`test_{metric}_{part}`" for part in ("mean", "std")]
    # A preset is no parameter, and is in the run's name.
    axes = [f"params.`{valid_name(axis)}`" for axis in manifest.axes if axis != "preset"]
    columns = [
        *([f"tags.`{BEST}`"] if shown.chosen else []),
        *scores,
        "metrics.`n`",
        *axes[:_MOST_AXES],
    ]
    name = "attributes.`Run Name`"
    better = BETTER.get(shown.metric) or manifest.better.get(shown.metric)
    view = {
        "searchFilter": f"tags.{IN_TABLE} = 'true'",
        "orderByKey": validation if shown.chosen else "attributes.start_time",
        "orderByAsc": better == "lower" or not shown.chosen,
        "selectedColumns": columns,
        "columnOrder": [name, *columns],
        "columnWidths": {name: _NAME_PIXELS} | dict.fromkeys(scores, _METRIC_PIXELS),
    }
    return json.dumps(view)


def page_line(backend: Backend, experiment_id: str) -> str:
    """The line that tells the user where that view is. Databricks has a page of its own kind."""
    if backend.is_databricks:
        return ""
    route = f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    route += f"&viewStateShareKey={_VIEW}"
    if backend.is_database:
        own = backend.database == backend.root / "mlflow.db"
        how = f"in {backend.root}" if own else "on that database"
        return f"MLflow, once `mlflow ui` runs {how}: {_LOCAL_PAGE}/{route}"
    address = urlsplit(backend.uri)
    server = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path.rstrip('/')}"
    return f"MLflow: {backend.masked(server)}/{route}"
