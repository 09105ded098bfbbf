"""The results as a Markdown table and a few lines."""

from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks.comparisons import BASELINE, PRODUCT, TARGETS

_HEADER = ["name", "time of", "baseline", "aac-sweep", "ratio", "by round", "target", "peak MB"]
_UNITS = ((86_400, "days"), (3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"))


def as_text(results: Mapping[str, Any]) -> str:
    machine, scale = results["hardware"], results["scale"]
    rows = [_HEADER, *(_row(name, results[name]) for name in TARGETS if name in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    table = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    on_gpu = f"{machine['device']}, with " * (machine["device"] != "cpu")
    heading = (
        f"{on_gpu}{machine['cores']} cores of {machine['cpu']} ({machine['instructions']}), torch "
        f"{machine['torch']}. aac-sweep trains in {machine['precision']}"
        f"{', compiled' * machine['compiled']}. Medians of {scale['rounds']} rounds; "
        f"batches of {scale['batch']}, padded as batches of 32."
    )
    return "\n".join([heading, "", *table, "", *_remarks(results)])


def _row(name: str, result: Mapping[str, Any]) -> list[str]:
    if result["ratio"] is None:
        return [name, f"n/a: {result['why']}", *[""] * (len(_HEADER) - 2)]
    sides = result[BASELINE], result[PRODUCT]
    unlike = result.get("same_captions") != result.get("clips")
    memory = "peak_gpu_mb" if "peak_gpu_mb" in sides[0] else "peak_mb"
    return [
        name,
        result["of"] + " (a projection)" * result.get("projection", False),
        *(_duration(side["seconds"]) for side in sides),
        f"{_figure(result['ratio'])}×",
        " to ".join(map(_figure, result.get("ratio_range", ()))),
        f"{result['target']:g}×" + ", missed" * (result["ratio"] < result["target"] or unlike),
        " / ".join(f"{side[memory]:,.0f}" for side in sides if memory in side),
    ]


def _remarks(results: Mapping[str, Any]) -> Iterator[str]:
    if train := results.get("train"):
        yield (
            f"A training step runs at {train['flops'] / 1e9:,.0f} GFLOP/s: "
            f"{train['matmul_share']:.0%} of this machine's {train['matmul_flops'] / 1e9:,.0f} in "
            "matrix products."
        )
    if frozen := results.get("train_frozen"):
        yield (
            f"On a frozen encoder a batch has {frozen['batch']}. Storing its outputs for Clotho's "
            f"training clips takes {_duration(frozen['storing_seconds'])}, once for all trials."
        )
    if beam := results.get("beam"):
        generate = beam["generate"]
        yield (
            f"The beams agree on {beam['same_captions']} of {beam['clips']} captions, of "
            f"{beam['mean_words']:.1f} words on average. transformers' generate takes "
            f"{_duration(generate['seconds'])} a clip, {generate['ratio']:.1f} times as long as "
            f"aac-sweep on the same batches, and agrees on {generate['same_captions']}."
        )
    if "train_stored" in results:
        yield "The 2024 recipe's steps are whole: 8 batches of 64, in one precision on both sides."
    if batched := results.get("beam_batched"):
        yield (
            f"The batched beams agree on {batched['same_captions']} of {batched['clips']} "
            f"captions, of {batched['mean_words']:.1f} words on average."
        )
    if (score := results.get("score")) and score["ratio"] is not None:
        yield f"The scores differ by at most {score['largest_difference']:.0e}."
    if sweep := results.get("sweep"):
        yield (
            "If the baseline ran λ = 0 once, and not for each M, the sweep's ratio would be "
            f"{_figure(sweep['ratio_on_distinct_cells'])}×."
            + " Without Java, it leaves out scoring on both sides."
            * (not results["score"]["ratio"])
        )


def _duration(seconds: float) -> str:
    size, unit = next((each for each in _UNITS if seconds >= 2 * each[0]), _UNITS[-1])
    return f"{_figure(seconds / size)} {unit}"


def _figure(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"
