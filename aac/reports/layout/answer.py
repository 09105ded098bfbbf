"""The two or three sentences with which a report opens."""

import math

import numpy as np

from aac.common.errors import count
from aac.metrics.names import METRICS
from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.comparisons import significant_differences
from aac.reports.rows import heading
from aac.reports.stats.t_tests import ALPHA


def answer(analysis: Analysis) -> list[str]:
    """It is about the configuration that validation chose, never about the best on the test set."""
    if not analysis.sweep.done:
        return ["No run has finished yet, so there is no result."]
    if not len(analysis.others):
        return _of_one(analysis)
    sentences, contender = [_choice(analysis)], analysis.contender
    if contender is None:
        return sentences + _of_all(analysis)
    name, metric = analysis.names[contender], heading(analysis.lead)
    name = name if analysis.chosen is None else f"the runner-up ({name})"
    subject = f"its {metric}" if contender == analysis.chosen else f"the {metric} of {name}"
    return sentences + _against_baseline(analysis, contender, subject)


def _of_one(analysis: Analysis) -> list[str]:
    metric = analysis.lead
    n, mean, std = (column[0] for column in analysis.summaries[metric])
    score = wording.mean_std(analysis, metric, mean, std) if n else "n/a"
    return [
        f"The {wording.split_name(analysis).lower()} {heading(metric)} of {analysis.names[0]} is "
        f"{score}{_scale(analysis)} over {count(int(n), 'seed')}.",
        "This report has no other configuration to compare it with.",
    ]


def _choice(analysis: Analysis) -> str:
    metric, total = heading(analysis.lead), int(analysis.own_corpus.sum())
    if analysis.chosen is None:
        return f"No configuration was chosen on validation, because {_why_none(analysis)}."
    name, ranked = analysis.names[analysis.chosen], len(analysis.ranking)
    name = wording.the_baseline(analysis) if analysis.chosen == analysis.baseline else name
    among = f"{ranked:,} configurations"
    if ranked < total:
        among = f"the {ranked:,} of {total:,} configurations that have all their seeds"
    if analysis.sweep.hidden:
        among += f", leaving out {analysis.sweep.hidden:,} more that this report does not have"
    tied = (analysis.validation == analysis.validation[analysis.chosen]).sum() > 1
    return f"Validation {metric} chose {name} from {among}{', in a tie' if tied else ''}."


def _why_none(analysis: Analysis) -> str:
    sweep = analysis.sweep
    if sweep.split != "test":
        split = wording.split_name(analysis).lower()
        return f"these are {split} scores, and the set that is reported must not also choose"
    if analysis.own_corpus.sum() < 2:
        return "fewer than two of these validate on this corpus"
    if analysis.lead not in METRICS:
        return f"that needs a built-in measure of quality, and {heading(analysis.lead)} is not one"
    scored = sweep.has_score("val").reindex(columns=[analysis.lead], fill_value=False)
    if not scored[analysis.lead].any():
        return f"the runs have no validation {heading(analysis.lead)}"
    if len(sweep.done) < len(sweep.rows):
        return "fewer than two have a validation score at every seed"
    return "their validation scores cannot be compared"


def _against_baseline(analysis: Analysis, index: int, subject: str) -> list[str]:
    metric, place = analysis.lead, analysis.place(index)
    gap, p, adjusted = (float(own[place]) for own in analysis.against_baseline[metric].columns)
    on, baseline = (
        f"On the {wording.split_name(analysis).lower()} set",
        wording.the_baseline(analysis),
    )
    if not analysis.comparable(metric)[index, analysis.baseline]:
        return [
            f"{on}, {subject} cannot be compared with that of {baseline}: "
            "their code or clips differ."
        ]
    if math.isnan(gap):
        return [f"{on}, {subject} cannot be compared with that of {baseline}: one is missing."]
    size = wording.number(analysis, metric, abs(gap))
    size = (size if float(size) else f"less than {size[:-1]}1") + _scale(analysis)
    relation = f"{size} {'higher' if gap > 0 else 'lower'} than" if gap else "the same as"
    sentence = f"{on}, {subject} is {relation} that of {baseline}"
    if analysis.sweep.sense(metric) < 0 and gap:
        sentence += f", which is {'worse' if gap > 0 else 'better'}"
    if math.isnan(p):
        return [f"{sentence}.", f"That cannot be tested: {wording.requirements(analysis)}."]
    ours, theirs = np.isnan(analysis.scores[metric][[index, analysis.baseline]])
    if (ours != theirs).any() and (analysis.sweep.staging or analysis.options.test == "paired"):
        sentence += ", on the seeds that both have"
    power = analysis.power(metric)
    low, high = (
        wording.number(analysis, metric, own[place], "+") for own in (power.low, power.high)
    )
    sentence += f"; the {wording.coverage(analysis)} interval of the difference is {low} to {high}."
    tested = f"p = {wording.p_text(adjusted)}".replace("= <", "< ")
    tested = tested if adjusted == p else f"adjusted {tested}"
    if adjusted < ALPHA:
        return [sentence, f"That difference is significant ({tested})."]
    if p < ALPHA:
        return [sentence, f"That difference is not significant after the correction ({tested})."]
    return [sentence, f"That difference is not significant ({tested}), so it may be seed noise."]


def _of_all(analysis: Analysis) -> list[str]:
    metric = analysis.lead
    family, baseline = analysis.against_baseline[metric], wording.the_baseline(analysis)
    if not family.size:
        return [f"No row can be tested against {baseline}: {wording.requirements(analysis)}."]
    return significant_differences(analysis) or [
        f"No difference in {wording.split_name(analysis).lower()} {heading(metric)} from "
        f"{baseline} is significant, in {count(family.size, 'comparison')}."
    ]


def _scale(analysis: Analysis) -> str:
    return " (×100)" if wording.scale(analysis, analysis.lead) > 1 else ""
