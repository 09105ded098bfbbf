"""`SearchDefinition` and `Range`: what a search file says."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from aac.config.experiment import Experiment
from aac.planning.definition import CONFIRMED, OBJECTIVE, Product


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included; whole ones where the setting takes those.

    With `log`, each factor of ten is as likely as any other.
    """

    low: float
    high: float
    _: KW_ONLY
    log: bool = False


@dataclass(frozen=True, kw_only=True)
class SearchDefinition:
    """Look through `space`, laid over `base`, for the best validation `metric`.

    `space` maps a setting to a `Range`, a list of choices, or a single value. Nothing that fits a
    mapping in `exclude` is proposed. The search ends after `trials` proposals or `hours` hours,
    whichever comes first; it needs one of the two.

    The best `confirm` settings and the baseline are then trained on the usual seeds, and make the
    tables. The baseline is `base` with the single values of `space`, and over both the settings in
    `baseline`. `published` and `labels` are as in `Sweep`.
    """

    base: Experiment = field(default_factory=Experiment)
    space: Mapping[str, object]
    exclude: Sequence[Product] = ()
    baseline: Mapping[str, object] = field(default_factory=dict)
    metric: str = OBJECTIVE
    trials: int | None = None
    hours: float | None = None
    confirm: int = CONFIRMED
    published: Sequence[Mapping[str, object]] = ()
    labels: Mapping[str, Product] = field(default_factory=dict)
