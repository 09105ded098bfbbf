"""From a sweep's axes to its distinct configurations, and which of them is the baseline."""

import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from aac.common.errors import InputError
from aac.config.chains import (
    CORPUS,
    INIT,
    TEST_ON,
    own_corpus,
    parent_of,
    settings_in_effect,
    tested_on,
    training_identity,
)
from aac.config.experiment import (
    Experiment,
    checked,
    given,
    key_of,
    listed_settings,
    resolve,
)
from aac.config.fields import Value, show
from aac.config.presets import with_preset
from aac.planning.axes import (
    Axes,
    Product,
    base_settings,
    check_preset_holds,
    checked_axes,
    fits,
    laid_over_base,
    listed_axes,
    own_products,
    preset_paths,
    replaced_axes_notes,
    union,
)
from aac.planning.checks import check_pairings
from aac.planning.definition import SweepDefinition
from aac.planning.row_names import by_key, parent_notes, row_names

MAX_CELLS = 100_000
Settings = Mapping[str, Value]


@dataclass(frozen=True)
class GridCell:
    name: str
    #: By short key; an axis that has no effect on this cell is left out.
    axes: dict[str, Value]
    experiment: Experiment


@dataclass(frozen=True)
class Grid:
    axes: list[str]
    #: The settings that were given one value for the whole sweep.
    fixed: dict[str, Value]
    cells: list[GridCell]
    #: By the corpus that validates and tests them, the baseline of its cells. The corpus is ""
    #: where no setting names one.
    baselines: dict[str, str]
    notes: list[str]

    @property
    def baseline(self) -> str:
        return next(iter(self.baselines.values()))


@dataclass(frozen=True)
class _Point:
    experiment: Experiment
    #: Every setting that has an effect, and the preset.
    settings: dict[str, Value]
    #: The axes of the product that it came from.
    axes: Axes


def expand(
    sweep: SweepDefinition,
    size: str,
    overrides: Mapping[str, Iterable[object]],
    corpora: Sequence[str] = (),
) -> Grid:
    """Later sources win: the size, the base, the grid, the tiny grid, then `--set`.

    Several `corpora` are the first axis of each product that names none.
    """
    if not isinstance(sweep.base, Experiment):
        raise InputError("A sweep's base is an Experiment, as in base=Experiment(fusion='dual').")
    written, typed = own_products(sweep, size), checked_axes(overrides)
    own = union(written)
    products = [laid_over_base(sweep, each, typed, own) for each in written]
    open_corpus = [p for p in products if corpora[1:] and CORPUS not in p.base | p.axes]
    each_corpus: Axes = {CORPUS: list(corpora)}
    products = [p._replace(axes=each_corpus | p.axes) if p in open_corpus else p for p in products]
    axes = union([product.axes for product in products])
    overridden = {*typed, *preset_paths(typed)}
    points, idle_rules = _points(size, products, listed_axes(sweep.exclude or (), "exclude"))
    settings = [point.settings for point in points]

    seen = {path: {cell[path] for cell in settings if path in cell} for path in axes}
    if seen.get("preset") and not all("preset" in cell for cell in settings):
        seen["preset"].add("")  # having none differs from having one
    used = [path for path in axes if seen[path] and path != TEST_ON]
    varying = [path for path in used if len(axes[path]) > 1 or len(seen[path]) > 1]
    columns = [path for path in used if path in own or path in varying]
    labels = [_pick(p.settings, [a for a in varying or columns if a in p.axes]) for p in points]
    experiments = [point.experiment for point in points]
    if len(set(names := row_names(labels, experiments))) < len(labels):
        labels = [_pick(cell, used) for cell in settings]
        names = row_names(labels, experiments)
    cells = [
        GridCell(name, by_key(_pick(point.settings, columns)), point.experiment)
        for name, point in zip(names, points, strict=True)
    ]

    idle = [key_of(p) for p in axes if not seen[p] and (len(axes[p]) > 1 or p in typed)]
    idle += [
        f"The base's {key_of(path)}={show(value)}"
        for path, value in given(sweep.base).items()
        if path not in (*axes, *overridden, "preset")
        and not any(cell.get(path) == value for cell in settings)
    ]
    if True in axes.get("encoder.stored", ()) and seen["encoder.stored"] == {False}:
        idle.append("With encoder.frozen=false, encoder.stored")
    notes = [f"{what} has no effect on any configuration of this sweep." for what in idle]
    notes += replaced_axes_notes(own, typed)
    notes += [
        f"The exclude entry for {' and '.join(map(key_of, rule))} fits no cell."
        for rule in idle_rules
        if not overridden & rule.keys() and not (size == "tiny" and sweep.tiny_grid)
    ]
    if any(p.experiment.train.epochs <= p.experiment.train.warmup_epochs for p in points):
        notes.append("Some runs end within their warm-up; train.warmup_epochs shortens it.")
    notes += parent_notes(experiments)
    if open_corpus and (tested := next((n for e in experiments for n in tested_on(e)), None)):
        notes.append(
            f"No setting names a corpus, so corpus is an axis, and {tested} is trained on too. "
            "--set corpus=NAME trains on one alone."
        )
    blocks: dict[str, list[int]] = {}
    for index, experiment in enumerate(experiments):
        blocks.setdefault(own_corpus(experiment), []).append(index)
    baselines = {}
    for corpus, rows in blocks.items():
        named = _baseline_on(corpus, sweep.baseline) if len(blocks) > 1 else sweep.baseline
        block = [settings[row] for row in rows], [labels[row] for row in rows]
        found = find_baseline(named, *block, own, overridden)
        baselines[corpus] = name = names[rows[found or 0]]
        if found is None:
            notes.append(f"The sweep file's baseline is not in this grid, so {name} stands in.")
    fixed = {}
    for path in [*base_settings(sweep), *used]:
        values = {cell[path] for cell in settings if path in cell}
        if len(values) == 1 and path not in varying:
            fixed[key_of(path)] = values.pop()
    if "+" not in str(fixed.get("corpus", "")):
        fixed.pop("corpus", None)  # the plan names its corpus
    return Grid(list(map(key_of, columns)), fixed, cells, baselines, notes)


def _baseline_on(corpus: str, named: object) -> object:
    """A baseline that names another corpus holds here with its other settings."""
    if not isinstance(named, Mapping):
        return named
    wanted = checked(named)
    fits_here = str(wanted.get(CORPUS)).partition("+")[0] == corpus
    return {path: value for path, value in wanted.items() if path != CORPUS or fits_here}


def _points(
    size: str, products: Sequence[Product], excluded: Sequence[Axes]
) -> tuple[list[_Point], list[Axes]]:
    """The distinct points, and the entries of `excluded` that fit none."""
    count = sum(math.prod(map(len, product.axes.values())) for product in products)
    if count > MAX_CELLS:
        raise InputError(f"The grid has {count:,} cells; the limit is {MAX_CELLS:,}. Narrow it.")
    distinct: dict[Hashable, _Point] = {}
    idle = list(excluded)
    for base, axes in products:
        for values in itertools.product(*axes.values()):
            cell = dict(zip(axes, values, strict=True))
            experiment = resolve(size, base, cell)
            settings, identity = settings_in_effect(experiment), _identity(experiment)
            settings |= _pick(cell, ["preset"])
            if fitting := [rule for rule in excluded if fits(settings, rule)]:
                idle = [rule for rule in idle if rule not in fitting]
                continue
            check_preset_holds(cell)
            if identity not in distinct:
                check_pairings(experiment)
                distinct[identity] = _Point(experiment, settings, axes)
            elif set(tested_on(distinct[identity].experiment)) != set(tested_on(experiment)):
                raise InputError(
                    "Two cells differ only in test_on, and so would be two rows for the same runs. "
                    "Give one value that names all the test sets, as in test_on=A+B."
                )
    if not distinct:
        raise InputError("The sweep's exclude leaves no cell. Narrow it, or widen the grid.")
    return list(distinct.values()), idle


def _identity(experiment: Experiment) -> Hashable:
    settings = listed_settings(experiment)
    settings.pop(TEST_ON, None)
    if parent := parent_of(experiment):
        del settings[INIT]
    return frozenset(settings.items()), parent and training_identity(parent)


def _pick(settings: Mapping[str, Value], paths: Iterable[str]) -> dict[str, Value]:
    return {path: settings[path] for path in paths if path in settings}


def find_baseline(
    named: object,
    cells: Sequence[Settings],
    labels: Sequence[Settings],
    own: Axes,
    overridden: Collection[str],
) -> int | None:
    """The cell that fits best, or None where `--set` has removed all that fit.

    `labels` has the settings that each cell's name is made of.
    """
    if not isinstance(named, Mapping):
        raise InputError("A baseline maps settings to values, as in baseline={'lambda': 0}.")
    wanted = checked(named)
    if not wanted:
        return 0
    if wanted in labels:
        return labels.index(wanted)
    # A preset's cell has no such name where an equal cell came before it.
    meant = with_preset(wanted)
    meant.pop("preset", None)
    # The control fits nearly any settings, so it counts only if it is asked for or all there is.
    hearing = [index for index, cell in enumerate(cells) if not cell["train.blind"]]
    candidates = range(len(cells)) if meant.get("train.blind") or not hearing else hearing
    for settings in (wanted, meant):
        for index in candidates:
            if settings.items() <= cells[index].items():
                return index
    for path, value in wanted.items():
        offered = [*own.get(path, ()), *(cell[path] for cell in cells if path in cell)]
        if path not in overridden and offered and value not in offered:
            raise InputError(
                f"The baseline has {key_of(path)}={show(value)}, which is not in the grid. "
                f"Add it there, or choose from {', '.join(map(show, dict.fromkeys(offered)))}."
            )
    # {"m": 2, "lambda": 0} names the λ = 0 cell, on which M has no effect.
    for index in candidates:
        shared = {path: value for path, value in meant.items() if path in cells[index]}
        if shared and shared.items() <= cells[index].items():
            return index
    return None
