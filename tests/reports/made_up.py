"""Rows, sweeps and reports from made-up scores."""

import dataclasses
import itertools

from aac.reports import tables
from aac.reports.analysis import Options, analyse
from aac.reports.layout.blocks import stacked
from aac.reports.layout.costs import cost_parts
from aac.reports.rows import RunRow, SweepRows
from aac.reports.sources.named_rows import with_baseline
from tests import made_up_plans as plans

#: The first two have standard deviations of .0060 and .0072, and differ at p = .0610.
SCORES = {"a": [0.291, 0.297, 0.303], "b": [0.305, 0.309, 0.319], "c": [0.401, 0.402, 0.406]}
AWKWARD = [
    "λ=0.5, top_k 100% & #1 {x} $5 ~ ^ \\input{none}",
    "[a] <script>document.title='run'</script> | *b* `c` \"d\" -- é ß 猫",
    "=1+1",
    "$\\nope$",
]


def row(config, seed, score, **changes):
    scores = {} if score is None else {"cider_d": score}
    plain = RunRow(
        config=config,
        seed=seed,
        state="pending" if score is None else "done",
        run_dir=f"runs/{config}/{seed}",
        key=f"{config}/{seed}",
        test=scores,
        val={metric: 1 - value for metric, value in scores.items()},
        labels=["synthetic data"],
        device="cpu",
        precision="fp32",
    )
    return dataclasses.replace(plain, **changes)


def sweep_of(scores=SCORES, extra=(), name="study", **changes):
    rows = [
        row(config, *run, **changes) for config, each in scores.items() for run in enumerate(each)
    ]
    rows += extra
    axes = list(dict.fromkeys(axis for each in rows for axis in each.axes))
    return SweepRows(name=name, axes=axes, baseline=rows[0].config, rows=rows)


def analysis_of(scores=SCORES, extra=(), baseline=None, **options):
    sweep = sweep_of(scores, extra)
    return analyse(with_baseline([sweep], baseline)[0] if baseline else sweep, Options(**options))


def blocks_of(rows_by_test_set):
    return [
        dataclasses.replace(sweep_of({}, rows), test_set=name, is_block=True)
        for name, rows in rows_by_test_set.items()
    ]


def cost_table(*analyses):
    return stacked(cost_parts(analyses))


def grid_rows(grid, score, seeds=3):
    """`score(axes, seed)` for each cell. At λ = 0 the proxy's other axes have no effect."""
    rows = {}
    for values in itertools.product(*grid.values()):
        axes = dict(zip(grid, map(str, values), strict=True))
        if axes.get("lambda") == "0":
            axes = {k: v for k, v in axes.items() if k not in ("m", "loss", "pooling")}
        name = ",".join(f"{axis}={value}" for axis, value in axes.items())
        rows[name] = [row(name, seed, score(axes, seed), axes=axes) for seed in range(seeds)]
    return [each for runs in rows.values() for each in runs]


def m_lambda_rows():
    """0.3 + λ·M/100, with seeds a thousandth apart."""

    def score(axes, seed):
        return 0.3 + float(axes["lambda"]) * float(axes.get("m", 0)) / 100 + (seed - 1) / 1000

    return grid_rows({"m": [2, 4], "lambda": [0, 0.5, 1]}, score)


def texts(table):
    return [[str(cell) for cell in cells] for cells in table.rows]


def report(capsys, *flags):
    """What the command prints when it is asked for every table."""
    assert tables.report([str(flag) for flag in (*flags, "--all")]) == 0
    return capsys.readouterr().out


def stored_plan(root, scores, name="study", seeds=3, **changes):
    """A finished plan, from each row's scores by test set. A row's first test set is its own.

    A row is a chain such as `b → a`, or a corpus and a preset such as `a x`.
    """
    rows = []
    for text, by_test_set in scores.items():
        chain, preset = (text, "") if "→" in text else text.split()
        own, *further = by_test_set
        several = len({next(iter(each)) for each in scores.values()}) > 1
        axes = ({"corpus": chain.split()[-1]} if several else {}) | {"preset": preset or "x"}
        called = ",".join(f"{k}={v}" for k, v in axes.items()) if preset else chain
        settings = {"preset": axes["preset"]}
        each = plans.row(chain, further, called, range(seeds), settings, **settings)
        rows.append(dataclasses.replace(each, axes=axes))
        for run in each.runs:
            links = [*zip(each.parents, run.parents, strict=True), (each, run.train)]
            for (link, key), parent in zip(links, [None, *run.parents], strict=True):
                if not plans.training(root, key).record():
                    plans.train(root, key, 10, parent, link.settings | {"data": link.data})
            for test_set, values in by_test_set.items():
                on, splits = (
                    (run, ("val", "test")) if test_set == own else (run.on(test_set), ["test"])
                )
                if not on.steps(root)[2].record():
                    plans.score(root, on, values[run.seed], splits, features=test_set)
    return plans.plan_of(root, *rows, name=name, axes=list(rows[0].axes), **changes)
