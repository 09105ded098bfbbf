"""What the tables call a block's rows."""

import re
from collections import Counter

from aac.config.labels import Label, differing_axes, read_label
from aac.config.presets import with_published_name
from aac.reports.rows import SweepRows

#: The axis that says which sweep a row of a joined table came from.
SWEEP = "sweep"


def shown_names(sweep: SweepRows) -> dict[str, str]:
    """By configuration. Rows that share a label also show the axes on which they differ."""
    plain = unlabelled_names(sweep)
    names = {config: with_published_name(name) for config, name in plain.items()}
    axes, sharing = {row.config: row.axes for row in sweep.rows}, dict[str, list[str]]()
    for config in (config for config in plain if sweep.called.get(config)):
        label = ", ".join(each.text for each in labels_of(sweep, config))
        sharing.setdefault(label, []).append(config)
    for label, configs in sharing.items():
        differing = differing_axes([axes[config] for config in configs])
        for config in configs:
            rest = [f"{key}={axes[config][key]}" for key in differing if key in axes[config]]
            names[config] = ", ".join([label, *map(with_published_name, rest)])
    uses = Counter(names.values())
    return {
        config: name if uses[name] == 1 or name == plain[config] else f"{name} ({plain[config]})"
        for config, name in names.items()
    }


def labels_of(sweep: SweepRows, config: str) -> tuple[Label, ...]:
    return tuple(map(read_label, sweep.called.get(config, ())))


def unlabelled_names(sweep: SweepRows) -> dict[str, str]:
    """Without what the block's heading and notes say already. Another corpus stays in a name."""
    names = {row.config: row.config for row in sweep.rows}
    if "corpus" in (implied := implied_axes(sweep)):
        names = {name: without_corpus(name, implied["corpus"]) for name in names}
    if SWEEP in implied:
        names = {name: text.removeprefix(f"{implied[SWEEP]}: ") for name, text in names.items()}
    # A chain's name has no such part, and no two rows may come to look alike.
    return names if len(set(names.values())) == len(names) else {name: name for name in names}


def implied_axes(sweep: SweepRows) -> dict[str, str]:
    """The corpus and the sweep of a block's rows, where they all have the same."""
    if not sweep.is_block:
        return {}
    implied = {}
    if len(sweeps := {row.axes.get(SWEEP) for row in sweep.rows}) == 1 and (only := sweeps.pop()):
        implied[SWEEP] = only
    corpora = {row.axes.get("corpus", sweep.test_set) for row in sweep.rows}
    own = not any(row.config in sweep.other_corpus for row in sweep.rows)
    if own and corpora == {sweep.test_set}:
        implied["corpus"] = sweep.test_set
    return implied


def without_corpus(name: str, corpus: str) -> str:
    """`corpus=clotho,m=4` is `m=4`. A name that says nothing else stays as it is."""
    part = re.escape(f"corpus={corpus}")
    return re.sub(rf"(?:^|(?<=: )){part},|,{part}(?=,|$)", "", name, count=1)
