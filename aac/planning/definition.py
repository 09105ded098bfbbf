"""`SweepDefinition`: what a sweep file says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from aac.config.experiment import Experiment
from aac.config.settings import BY_CIDER

Product = Mapping[str, object]

#: What a search maximises, and how many settings it confirms, unless it is told.
OBJECTIVE, CONFIRMED = BY_CIDER, 3


@dataclass(frozen=True, kw_only=True)
class SweepDefinition:
    """The cells of `grid`, laid over `base`, at each seed.

    A mapping from settings to lists is every combination of them; a single value needs no list.
    Pass a list of such mappings to run all of them in one sweep. A cell that matches a mapping in
    `exclude` is left out.
    Keys are short keys such as `"lambda"`, or dotted paths such as `"decoder.layers"`.

    `baseline` holds enough settings to pick the configuration that the others are compared with;
    without it, that is the first. At `--size tiny`, the axes in `tiny_grid` replace `grid`'s, or
    the whole grid if it is a list.

    `published` rows stand under the main table, marked as quoted. Each maps `system`, `source` and
    metrics to values. One that also has a `corpus` is shown only where the sweep runs on that.

    `labels` maps a name to the settings of the rows that it names in every report and in MLflow,
    as in `{"Ours": {"lambda": 0.5}}`. Changing a name retrains nothing.

    `seed_stages` and `stage_metric` are defaults for the flags of those names.
    """

    base: Experiment = field(default_factory=Experiment)
    grid: Product | Sequence[Product] = field(default_factory=dict)
    exclude: Sequence[Product] = ()
    baseline: Mapping[str, object] = field(default_factory=dict)
    tiny_grid: Product | Sequence[Product] = field(default_factory=dict)
    published: Sequence[Mapping[str, object]] = ()
    labels: Mapping[str, Product] = field(default_factory=dict)
    seed_stages: Sequence[int] = ()
    stage_metric: str | None = None
