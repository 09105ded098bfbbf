"""Does `--screen` reach the best of a whole grid, and for what share of its epochs?

    python -m benchmarks.screening

replays the halving on the stored validation curves of the grids in `screening_grids/`, once for
each seed. With `--root`, where a grid of that folder has run whole, it stores that grid's curves
again; and where it has then run with `--screen`, it judges that real screening too.
"""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from aac.config.pace import losses_compare, pace_of
from aac.planning.definition import CONFIRMED
from aac.planning.grid import expand
from aac.reports.rows import by_config
from aac.reports.sources.runs import read_rows
from aac.search.halving import Ladder, rungs_for
from aac.store.manifest import load_manifests
from aac.store.study import SearchTrial

FOLDER = Path(__file__).with_name("screening_grids")
GRIDS = ("decoders", "batches", "widths", "depths")
CIDER, LOSS = "val_cider_d", "val_loss"
#: By cell, then seed, then epoch.
Curves = Mapping[str, Sequence[Sequence[float]]]


class Judged(NamedTuple):
    choice: str
    #: The gap between its mean and the best cell's, and that cell's standard deviation over seeds.
    behind: float
    spread: float
    #: The epochs of the screening and the confirmation, over those of the whole grid.
    share: float

    def __str__(self) -> str:
        near = "within" if self.behind <= self.spread else "MORE THAN"
        return (
            f"{self.choice}: {self.behind:.3f} behind, {near} {self.spread:.3f}, for "
            f"{self.share:.1%} of the epochs"
        )


def stored_curves(grid: str, score: str) -> Curves:
    return json.loads((FOLDER / f"{grid}-{score}.json").read_text(encoding="utf-8"))


def replayed(grid: str) -> Iterator[Judged]:
    """One seed screens, and the others choose among its finalists."""
    planned = expand(import_module(f"benchmarks.screening_grids.{grid}").sweep, "tiny", {})
    curves, losses = stored_curves(grid, CIDER), stored_curves(grid, LOSS)
    by_loss = losses_compare(cell.experiment for cell in planned.cells)
    for seed in range(len(curves[planned.baseline])):
        trials = []
        for number, cell in enumerate(planned.cells):
            train, pace = cell.experiment.train, pace_of(cell.experiment)
            rungs = rungs_for(train.epochs, train.warmup_epochs)
            trials.append(SearchTrial(number, cell.name, {}, {}, rungs, rungs[0], pace=pace))
        ladder, due = Ladder(trials, eager=False), list(trials)
        while trial := due.pop() if due else ladder.next_to_promote(CONFIRMED, growing=False):
            trial.goal = trial.rungs[trial.level]
            trial.scores = list(accumulate(curves[trial.name][seed][: trial.goal], max))
            trial.first_loss = min(losses[trial.name][seed][: trial.rungs[0]]) if by_loss else None
            ladder.update(trial)
        others = {
            t.name: fmean(max(run) for at, run in enumerate(curves[t.name]) if at != seed)
            for t in ladder.best(CONFIRMED)
        }
        yield _judged(curves, others, planned.baseline, sum(len(t.scores) for t in trials))


def _judged(curves: Curves, finalists: Mapping[str, float], baseline: str, epochs: int) -> Judged:
    scores = {name: list(map(max, runs)) for name, runs in curves.items()}
    best, choice = max(scores.values(), key=fmean), max(finalists, key=finalists.__getitem__)
    costs = {name: sum(map(len, runs)) for name, runs in curves.items()}
    share = (epochs + sum(costs[name] for name in {*finalists, baseline})) / sum(costs.values())
    return Judged(choice, fmean(best) - fmean(scores[choice]), stdev(best), share)


def from_root(root: Path) -> None:
    whole, *screenings = sorted(load_manifests(root, []), key=lambda plan: plan.searched)
    grid, cells = whole.name.partition("-")[0], by_config(read_rows(root, whole).rows)
    if any(row.state != "done" for rows in cells.values() for row in rows):
        raise SystemExit(f"{whole.name} is not done. Run its command again.")
    for score in (CIDER, LOSS):
        lines = (
            f'"{name}": {[[round(epoch[score], 4) for epoch in row.history()] for row in rows]}'
            for name, rows in cells.items()
        )
        text = "{\n" + ",\n".join(lines) + "\n}\n"
        (FOLDER / f"{grid}-{score}.json").write_text(text, encoding="utf-8")
    curves = stored_curves(grid, CIDER)
    for study in (plan.study for plan in screenings if plan.study):
        names = (study.trials[number].name for number in study.finalists)
        confirmed = {name: fmean(map(max, curves[name])) for name in names}
        print(f"{grid}, screened: {_judged(curves, confirmed, whole.baseline, study.epochs)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--root", type=Path, help="where one of the grids has run")
    if root := parser.parse_args().root:
        from_root(root.resolve())
        return
    for grid in GRIDS:
        for seed, judged in enumerate(replayed(grid)):
            print(f"{grid}, seed {seed}: {judged}")


if __name__ == "__main__":
    main()
