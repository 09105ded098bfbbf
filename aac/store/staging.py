"""The design of a sweep that adds seeds in stages, and where each of its rows has stopped."""

from dataclasses import dataclass, field

#: Why a configuration gets no more seeds.
SIGNIFICANT, NO_SIGN, UNTESTABLE, LAST = STOPS = (
    "significant",
    "no sign of a gap",
    "not testable",
    "last stage",
)


@dataclass(frozen=True)
class Staging:
    #: How many seeds a configuration has after each stage.
    stages: list[int]
    #: All that it can get, in ascending order.
    seeds: list[int]
    #: The test score that decides.
    metric: str
    #: By configuration, one of `STOPS`. Baselines and open comparisons have none.
    stops: dict[str, str] = field(default_factory=dict)
    #: Whether it stands for the rows of several sweeps, of which not all had these stages.
    mixed: bool = False

    @property
    def text(self) -> str:
        return " ".join(map(str, self.stages))
