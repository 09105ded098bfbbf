"""A search file's space as the field of a search."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from aac.common.errors import InputError
from aac.config.chains import INIT, settings_in_effect
from aac.config.experiment import (
    Experiment,
    after_training,
    checked,
    key_of,
    resolve,
)
from aac.config.fields import Value, show
from aac.config.pace import sets_pace
from aac.planning.axes import (
    base_settings,
    check_preset_holds,
    checked_axes,
    fits,
    listed_axes,
    preset_paths,
    replaced_axes_notes,
    taken_from_base,
)
from aac.planning.checks import check_pairings
from aac.planning.definition import SweepDefinition
from aac.planning.grid import MAX_CELLS, Grid, expand
from aac.planning.row_names import by_key, name_of
from aac.search.definition import SearchDefinition
from aac.search.dimensions import checked_dimensions, drawn, every_value, spread
from aac.search.field import Candidate, Evidence, SearchField, trained_settings
from aac.store.study import Dimension, SearchTrial

#: By dotted path.
Point = dict[str, Value]

_PROBES_PER_VALUE = 24
_RANDOM_DRAWS = 2000


class Space(SearchField):
    """Later sources win: the size, the base, the space, then `--set`."""

    def __init__(
        self, search: SearchDefinition, size: str, overrides: Mapping[str, Iterable[object]]
    ):
        if not isinstance(search.base, Experiment):
            raise InputError("A search's base is an Experiment, as in base=Experiment(epochs=20).")
        if not isinstance(search.baseline, Mapping):
            raise InputError("A baseline maps settings to values, as in baseline={'lambda': 0}.")
        own, typed = checked_dimensions(search.space), checked_axes(overrides)
        given = {path: each for path, each in own.items() if path not in preset_paths(typed)}
        given |= {path: Dimension(values) for path, values in typed.items()}
        self._size, self._excluded = size, listed_axes(search.exclude or (), "exclude")
        self._fixed = {path: d.choices[0] for path, d in given.items() if len(d.choices) == 1}
        self._varied = {path: each for path, each in given.items() if path not in self._fixed}
        self._lay_base(search, given)

        self.notes = replaced_axes_notes(own, typed)
        #: No validation score of an epoch depends on these, so the confirmation tries them.
        self._late: dict[str, list[Value]] = {}
        self.probes = self._probe()
        self._late = {
            path: spread(self._varied.pop(path))
            for path in list(self._varied)
            if any(after_training(path, each) for each in self.probes)
        }
        if len(set(map(trained_settings, self.probes))) < 2:
            raise InputError(
                "Nothing in the search's space changes what is trained. Give a range or several "
                "choices to a setting that has an effect, or use a Sweep."
            )
        self.notes += [
            f"{key_of(path)} does not change training, so it is not searched: each finalist is "
            f"confirmed with {', '.join(map(show, values))}."
            for path, values in self._late.items()
        ]
        self.space = {key_of(path): each for path, each in self._varied.items()}
        self.fixed = {
            key_of(path): value
            for path, value in (self._base | self._fixed).items()
            if path not in self._varied and not after_training(path, self.probes[0])
        }
        self.cells = "; ".join(
            " and ".join(f"{key_of(path)}={Dimension(values)}" for path, values in rule.items())
            for rule in self._excluded
        )

    def _lay_base(self, search: SearchDefinition, given: Mapping[str, Dimension]) -> None:
        """As in a grid, a preset takes its settings from the base. The baseline keeps its own."""
        base = base_settings(SweepDefinition(base=search.base))
        taken = taken_from_base({path: each.choices for path, each in given.items()})
        self._base = {path: value for path, value in base.items() if path not in taken}
        self._baseline = checked(search.baseline)
        if "preset" not in self._baseline | self._fixed:
            self._baseline = {path: base[path] for path in base if path in taken} | self._baseline

    def propose(
        self, evidence: Evidence, is_new: Callable[[Experiment], bool], beside: SearchTrial | None
    ) -> Candidate | None:
        """The sampler's proposal. If it keeps repeating itself, any setting that is still new."""
        from aac.search.sampler import proposals  # loads Optuna, which grids never need

        kept = {k: v for k, v in beside.settings.items() if sets_pace(k)} if beside else {}
        if not (free := {key: each for key, each in self.space.items() if key not in kept}):
            return None
        suggested = (self._point(kept | each) for each in proposals(evidence, self.space, free))
        others = self._any_points(evidence.number, self._point(kept))
        seen: set[object] = set()
        for point in itertools.chain(suggested, others):
            if (values := frozenset(point.items())) in seen:
                continue
            seen.add(values)
            try:
                new = is_new(experiment := self._valid(point))
            except InputError:
                continue
            if new:
                point = self._in_effect({path: point[path] for path in self._varied}, experiment)
                return Candidate(name_of(point), by_key(point), experiment)
        return None

    def experiment(self, trial: SearchTrial) -> Experiment:
        return self._resolve(self._point(trial.settings))

    def confirmation(self, finalists: Sequence[SearchTrial]) -> Grid:
        points = [cell for trial in finalists for cell in self._cells(self._point(trial.settings))]
        # What the baseline names holds for it, even where the finalists have it fixed.
        named = {*self._baseline, *preset_paths(checked_axes(self._baseline))}
        fixed = {path: value for path, value in self._fixed.items() if path not in named}
        theirs = {path: value for path, value in self._fixed.items() if path in named}
        ours = dict(self._baseline)
        if "preset" in fixed:  # the baseline may contradict it, as it may a preset in the base
            theirs["preset"] = fixed.pop("preset")
            ours = base_settings(SweepDefinition(base=Experiment(ours, preset=theirs["preset"])))
        products: list[Mapping[str, object]] = [ours, *(theirs | point for point in points)]
        sweep = SweepDefinition(base=Experiment(self._base), grid=products)
        grid = expand(sweep, self._size, {path: [value] for path, value in fixed.items()})
        return replace(grid, notes=self.notes)

    def _point(self, stored: Mapping[str, Value]) -> Point:
        """A study stores a parent as its text, and only the space has its settings."""
        point, parents = checked(stored), self._varied.get(INIT)
        if parents and INIT in point:
            point[INIT] = next((p for p in parents.choices if p == point[INIT]), point[INIT])
        return point

    def _resolve(self, point: Point) -> Experiment:
        return resolve(self._size, self._base, self._fixed | point)

    def _valid(self, point: Point) -> Experiment:
        experiment = self._resolve(point)
        if not self._cells(point):
            raise _Excluded("The search's exclude leaves it out.")
        check_preset_holds(self._fixed | point)
        check_pairings(experiment)
        return experiment

    def _cells(self, point: Point) -> list[Point]:
        """The point with each way to decode it, less what is excluded."""
        ways = itertools.product(*self._late.values())
        cells = (point | dict(zip(self._late, way, strict=True)) for way in ways)
        return [cell for cell in cells if not (self._excluded and self._is_excluded(cell))]

    def _is_excluded(self, point: Point) -> bool:
        cell = self._fixed | point
        settings = settings_in_effect(self._resolve(point)) | {
            p: cell[p] for p in cell if p == "preset"
        }
        return any(fits(settings, rule) for rule in self._excluded)

    def _in_effect(self, point: Point, experiment: Experiment) -> Point:
        """Without the settings that mean nothing here, which the sampler then never learns of."""
        used, point = settings_in_effect(experiment), dict(point)
        for path in [path for path in point if path not in used and path != "preset"]:
            rest = {other: value for other, value in point.items() if other != path}
            point = rest if settings_in_effect(self._resolve(rest)) == used else point
        return point

    def _any_points(self, seed: int, kept: Point) -> Iterator[Point]:
        chance = random.Random(seed)
        free = {path: each for path, each in self._varied.items() if path not in kept}
        for _ in range(_RANDOM_DRAWS):
            yield kept | {path: drawn(each, chance) for path, each in free.items()}
        values = [every_value(each) or spread(each) for each in free.values()]
        if math.prod(map(len, values)) <= MAX_CELLS:
            yield from (kept | dict(zip(free, v, strict=True)) for v in itertools.product(*values))

    def _probe(self) -> list[Experiment]:
        """Try each choice, and points along each range, with random values of the others."""
        chance = random.Random(0)
        found: list[Experiment] = []
        refusals: list[InputError] = []
        for path, dimension in self._varied.items():
            for value in spread(dimension):
                earlier = len(found)
                for _ in range(_PROBES_PER_VALUE):
                    others = {other: drawn(each, chance) for other, each in self._varied.items()}
                    try:
                        found.append(self._valid(others | {path: value}))
                    except InputError as refusal:
                        refusals.append(refusal)
                if len(found) == earlier and dimension.choices:
                    which = f"{key_of(path)}={show(value)}"
                    self.notes.append(f"{which} may never be proposed. {refusals[-1]}")
        if refusals and not found:
            raise InputError(f"No setting in the search's space can be run. {refusals[0]}")
        if senseless := [each for each in refusals if not isinstance(each, _Excluded)]:
            self.notes.append(
                "Settings that make no sense together are not proposed. For one: "
                + str(senseless[0]).split(". ")[0].removesuffix(".")
                + "."
            )
        used = {path for experiment in found for path in settings_in_effect(experiment)}
        self.notes += [
            f"{key_of(path)} has no effect anywhere in the search's space."
            for path in self._varied
            if path not in (*used, "preset")
        ]
        return list(dict.fromkeys(found))


class _Excluded(InputError):
    pass
