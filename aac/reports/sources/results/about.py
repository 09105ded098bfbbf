"""The `about` cell of `runs.csv`, which describes the sweep on one test set."""

import json
import math
from collections.abc import Sequence
from typing import Any

from aac.config.flags import are_stages
from aac.config.labels import check_label
from aac.data.io.table import Row
from aac.reports.sources.columns import ABOUT, ABOUT_IF_SET
from aac.reports.sources.results.sheet import Sheet, text_of
from aac.store.manifest import Quoted
from aac.store.staging import STOPS, Staging


def read_about(sheet: Sheet, rows: Sequence[Row]) -> dict[str, Any]:
    """Empty for a file that other code wrote."""
    column = sheet.fact("about")
    row = next((row for row in rows if text_of(row, column).startswith("{")), None)
    if row is None:
        return {}
    try:
        stored = json.loads(text_of(row, column))
        kinds = ABOUT | {key: kind for key, kind in ABOUT_IF_SET.items() if key in stored}
        about = {key: stored[key] for key in kinds}
        texts = [text for key in ("axes", "extra_metrics", "notes") for text in about[key]]
        texts += about.get("other_corpus", {}).values()
        texts += about.get("better", {}).values()
        if not all(isinstance(own, list) for own in about.get("called", {}).values()):
            raise TypeError("a row's labels are no list")
        texts += (check_label(text) for own in about.get("called", {}).values() for text in own)
        if any(not isinstance(about[key], kind) for key, kind in kinds.items()) or any(
            not isinstance(text, str) for text in texts
        ):
            raise TypeError("a value has the wrong type")
        published = [Quoted(**entry) for entry in about["published"]]
        if not all(math.isfinite(score) for each in published for score in each.scores.values()):
            raise ValueError("a published score is not a number")
        looks = [[int(seed) for seed in look] for look in about.get("earlier_looks", [])]
        if not all(map(math.isfinite, about.get("human", {}).values())):
            raise ValueError("a human score is not a number")
        if about.get("hidden", 0) < 0:
            raise ValueError("the number of hidden configurations is negative")
        about |= {"staging": _staging(about["staging"])} if "staging" in about else {}
        return about | {"published": published, "earlier_looks": looks}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise sheet.error(
            row,
            f"the about cell is damaged ({str(error)[:100]}). Empty it, or take runs.csv from the "
            "report again.",
        ) from error


def _staging(stored: dict[str, Any]) -> Staging:
    staging = Staging(**stored)
    if not are_stages(staging.stages) or not set(staging.stops.values()) <= set(STOPS):
        raise ValueError("its stages are not as a sweep writes them")
    return staging
