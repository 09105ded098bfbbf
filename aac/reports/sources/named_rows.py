"""The flags that name rows: their labels, the baseline, and the rows to show or to compare."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from aac.common.errors import InputError, suggest
from aac.config.labels import check_label
from aac.reports.names import shown_names, unlabelled_names, without_corpus
from aac.reports.rows import SweepRows
from aac.reports.sources.published import quoted_name
from aac.reports.sources.selection import same_value
from aac.store.ancestry import with_arrows
from aac.store.manifest import Quoted

Row = TypeVar("Row")


def with_labels(blocks: Sequence[SweepRows], labels: Sequence[Sequence[str]]) -> list[SweepRows]:
    """Each of `labels` is a row and its new name. `AXIS=V[,AXIS=V…]` names all rows with those."""
    known, labelled = list(map(_every_row, blocks)), list(blocks)
    for named, label in labels:
        check_label(label)
        found = [_with_axes(block, named) for block in blocks]
        if not any(found) or any(named in names for names in known):
            found = [[row] if row else [] for row in _find("--label", named, blocks, known)]
        for index, rows in enumerate(found):
            block, quoted = (
                labelled[index],
                zip(blocks[index].published, labelled[index].published, strict=True),
            )
            labelled[index] = replace(
                block,
                called=block.called | {row: [label] for row in rows if isinstance(row, str)},
                published=[
                    replace(now, system=label) if was in rows else now for was, now in quoted
                ],
            )
    return labelled


def with_baseline(blocks: Sequence[SweepRows], named: str) -> list[SweepRows]:
    """Make `named` the baseline of each block that has such a row. The others keep theirs."""
    found = _find("--baseline", named, blocks, list(map(_configurations, blocks)))
    note = f"No row here is {named}, which --baseline names, so the baseline is the usual one."
    return [
        replace(block, baseline=row) if row else replace(block, notes=[*block.notes, note])
        for block, row in zip(blocks, found, strict=True)
    ]


def with_shown_rows(blocks: Sequence[SweepRows], names: Sequence[str]) -> list[SweepRows]:
    """A block that has none of the rows shows its baseline."""
    known = list(map(_every_row, blocks))
    found = zip(*(_find("--rows", named, blocks, known) for named in names), strict=True)
    return [
        replace(
            block, shown=list({id(row): row for row in rows if row}.values()) or [block.baseline]
        )
        for block, rows in zip(blocks, found, strict=True)
    ]


def with_compared(blocks: Sequence[SweepRows], names: Sequence[str]) -> list[SweepRows]:
    known, compared = list(map(_configurations, blocks)), [list[str]() for _ in blocks]
    for named in names:
        found = zip(blocks, _find("--compare", named, blocks, known), compared, strict=True)
        others = [(row, own) for block, row, own in found if row and row != block.baseline]
        if not others:
            raise InputError(f"--compare {named} names the baseline itself. Name another row.")
        for row, own in others:
            own += [] if row in own else [row]
    return [replace(block, compared=own) for block, own in zip(blocks, compared, strict=True)]


def _find(
    flag: str, named: str, blocks: Sequence[SweepRows], known: Sequence[Mapping[str, Row]]
) -> list[Row | None]:
    """The row of that name in each block that has one."""
    for spelling in (named, with_arrows(named)):
        if any(spelling in names for names in known):
            return [names.get(spelling) for names in known]
    hint = suggest(named, dict.fromkeys(name for names in known for name in names))
    raise InputError(f"{flag}: {blocks[0].name} has no configuration '{named}'. {hint}")


def _configurations(block: SweepRows) -> dict[str, str]:
    """A row goes by its whole name, by that without the block's corpus, and by what is shown."""
    shown = shown_names(block)
    known = {without_corpus(name, block.test_set): name for name in shown if block.is_block}
    known |= {text: name for name, text in unlabelled_names(block).items()}
    return known | {name: name for name in shown} | {text: name for name, text in shown.items()}


def _every_row(block: SweepRows) -> dict[str, str | Quoted]:
    known: dict[str, str | Quoted] = {f"{row.system} (quoted)": row for row in block.published}
    known |= {quoted_name(block, row): row for row in block.published}
    return known | _configurations(block)


def _with_axes(block: SweepRows, named: str) -> list[str | Quoted]:
    wanted = [part.strip().partition("=")[::2] for part in named.split(",")]
    fitting = (
        row.config
        for row in block.rows
        if all(axis in row.axes and same_value(row.axes[axis], value) for axis, value in wanted)
    )
    return list(dict.fromkeys(fitting))
