"""`--ensemble`: which configurations' seeds also decode together, and when they can."""

from collections.abc import Sequence
from dataclasses import replace

from aac.common.errors import InputError, suggest
from aac.planning.grid import Grid
from aac.planning.plan import Plan, due_inputs
from aac.store.ancestry import with_arrows


def ensembled_cells(grid: Grid, named: Sequence[str] | None, seeds: Sequence[int]) -> set[str]:
    """The flag without a name stands for every cell."""
    if named is None:
        return set()
    if len(seeds) < 2:
        raise InputError("--ensemble needs two seeds or more. Add seeds, or leave it out.")
    known = [cell.name for cell in grid.cells]
    meant = [name if name in known else with_arrows(name) for name in named]
    for name in (name for name in meant if name not in known):
        raise InputError(f"--ensemble: there is no configuration '{name}'. {suggest(name, known)}")
    return set(meant or known)


def of_ensembles(plan: Plan) -> Plan:
    """A plan whose trials are the ensembles of which every member is trained."""
    ready = [
        trial
        for trial in plan.ensembles
        if not any(member.training.is_due() for member in trial.job.decoding.members)
    ]
    return replace(plan, trials=ready, shared=due_inputs(ready), ensembles=())
