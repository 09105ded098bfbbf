"""Does `--screen` reach the best of a whole grid, and for what share of its epochs?

python benchmarks/screening_grids/decoders.py --data ESC10 --size tiny --root WHOLE
python benchmarks/screening_grids/decoders.py --data ESC10 --size tiny --root SCREENED --screen
python benchmarks/screening.py WHOLE SCREENED

The screening's choice is its confirmed finalist with the best mean validation CIDEr-D. It is near
enough if its mean in the whole grid is within the seeds' standard deviation of the best cell's.
"""

import sys
from pathlib import Path
from statistics import fmean, stdev

from aac.reports.rows import SweepRows
from aac.reports.sources.runs import read_rows
from aac.store.manifest import load_manifests


def sweep_under(root: Path) -> SweepRows:
    (manifest,) = load_manifests(root, [])
    sweep = read_rows(root, manifest)
    if unfinished := sum(row.state != "done" for row in sweep.rows):
        sys.exit(f"{unfinished} runs under {root} are not done. Run its command again.")
    return sweep


def scores(sweep: SweepRows, split: str) -> dict[str, list[float]]:
    return sweep.scores(split)["cider_d"].groupby("config", sort=False).agg(list).to_dict()


def epochs(sweep: SweepRows) -> int:
    return round(sum(row.cost["trained_epochs"] for row in sweep.rows))


def compare(whole: SweepRows, screened: SweepRows) -> None:
    if not (study := screened.study):
        sys.exit("The second root holds no screening. Run the grid there with --screen.")
    finalists = [study.trials[number].name for number in study.finalists]
    confirmed = scores(screened, "val")
    choice = max(finalists, key=lambda name: fmean(confirmed[name]))
    for split in ("val", "test"):
        cells = scores(whole, split)
        order = sorted(cells, key=lambda name: -fmean(cells[name]))
        best, spread = fmean(cells[order[0]]), stdev(cells[order[0]])
        near = sum(best - fmean(each) <= spread for each in cells.values())
        print(f"{split}: {near} of {len(cells)} cells are within {spread:.3f} of the best")
        for place, name in enumerate(order, start=1):
            mean, role = fmean(cells[name]), ""
            if name in finalists:
                role = f"finalist {finalists.index(name) + 1}{', chosen' * (name == choice)}: "
                role += f"{best - mean:.3f} behind, {'near' if best - mean <= spread else 'far'}"
            print(f"{place:4} {name:50} {mean:.3f} ± {stdev(cells[name]):.3f}  {role}")
    total, both = epochs(whole), study.epochs + epochs(screened)
    print(f"the whole grid: {total} epochs")
    print(f"screening: {study.epochs} ({study.epochs / total:.1%})")
    print(f"screening and confirmation: {both} ({both / total:.1%})")


if __name__ == "__main__":
    compare(*(sweep_under(Path(root).resolve()) for root in sys.argv[1:]))
