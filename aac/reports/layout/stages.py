"""What a report says of seeds that were added in stages, and when it suggests them."""

from aac.common.errors import and_list, count
from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.rows import heading
from aac.reports.stats.stages import FUTILE
from aac.reports.stats.t_tests import ALPHA

_USUAL_SEEDS = 3


def stop_of(analysis: Analysis, index: int) -> str:
    """Why the configuration has no more seeds, as its sweep decided against its own baseline."""
    staging = analysis.sweep.staging
    if reason := staging and staging.stops.get(analysis.runs[index][0].config):
        return reason
    if index in analysis.cancelled:
        return "cancelled"
    return "–" if staging and staging.mixed else "open"


def stages_note(analysis: Analysis) -> list[str]:
    if not (staging := analysis.sweep.staging):
        return []
    bound = wording.level_text(analysis.power(analysis.lead).alpha)
    stages = and_list(list(map(str, staging.stages)))
    how = (
        f"Some rows got their seeds in stages, so a pair may be tested at {stages} seeds."
        if staging.mixed
        else f"Seeds were added in stages, to {stages}, while a row's comparison with the baseline "
        f"on {heading(staging.metric)} stayed open."
    )
    return [
        f"{how} A pair is tested on the seeds that both rows have, and a star needs a raw "
        f"p < {bound} against the baseline, which allows for the stages."
    ]


def stops_note(analysis: Analysis) -> list[str]:
    if not (staging := analysis.sweep.staging):
        return []
    return [
        "The last column says why a row got no more seeds. The sweep decided that by Student's "
        f"test on {heading(staging.metric)} against its own baseline, and no sign of a gap means "
        f"p ≥ {FUTILE:g}. "
        "A row that stopped early as significant tends to overstate its gap."
    ]


def suggestion(analysis: Analysis) -> list[str]:
    """For a finished grid of ours, at the usual three seeds."""
    sweep, family = analysis.sweep, analysis.against_baseline[analysis.lead]
    ours = all(row.run_dir and row.state == "done" for row in sweep.rows)
    undecided = int(((family.p_adjusted >= ALPHA) & (family.p < FUTILE)).sum())
    usual = len(analysis.seeds) == _USUAL_SEEDS and not (sweep.staging or sweep.searched)
    if not (ours and usual and undecided):
        return []
    return [
        f"Three seeds left {count(undecided, 'comparison')} open. --seed-stages 3 6 9 adds seeds "
        "only to open comparisons. That counts as a second look at these runs, so a star then "
        "needs a smaller p."
    ]
