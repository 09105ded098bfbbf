"""`report.html`: one file that needs no network, and whose security policy allows none."""

import base64
import hashlib
import math
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined

from aac.common.files import read_by_clip
from aac.reports.analysis import Analysis
from aac.reports.clip_comparison import ClipComparison
from aac.reports.figures.drawing import Drawing, shade
from aac.reports.layout import wording
from aac.reports.layout.blocks import Part, stacked
from aac.reports.layout.costs import cost_parts
from aac.reports.layout.long_names import with_axis_columns
from aac.reports.layout.report import Report
from aac.reports.rows import heading
from aac.reports.sources.clips import audio_of, read_clips
from aac.store.layout import CAPTION_COLUMNS


class SampleClip(NamedTuple):
    name: str
    #: An MP3 file in base 64; empty if the audio could not be encoded.
    audio: str
    references: list[str]
    #: Configuration, seed and caption.
    captions: list[tuple[str, int, str]]


def as_html(report: Report, drawings: Sequence[Drawing]) -> str:
    def asset(name: str) -> str:
        return (files("aac.reports") / "assets" / name).read_text(encoding="utf-8")

    jinja = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    jinja.globals |= {"shade": shade, "isfinite": math.isfinite, "base64": _base64}
    script = asset("report.js")
    return jinja.from_string(asset("report.html")).render(
        report=report,
        Part=Part,
        fitted=lambda parts: stacked(with_axis_columns(parts)),
        drawings={drawing.key: drawing for drawing in drawings},
        cost=cost_parts(report.analyses),
        samples=samples,
        compared=[(each, _extreme_audio(each)) for each in report.clips],
        wording=wording,
        heading=heading,
        style=asset("report.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def samples(analysis: Analysis) -> list[SampleClip]:
    """Each featured configuration's captions, at its first finished seed."""
    found: dict[tuple[object, str], SampleClip] = {}
    stored_clips = cache(read_clips)
    for name in wording.name_cells(analysis, analysis.featured):
        run = next((r for r in analysis.runs[int(name.value)] if r.state == "done"), None)
        if not (run and run.files and (clips := stored_clips(folder := run.files.clips))):
            continue
        captions = read_by_clip(run.files.captions)
        for clip, audio in clips.samples.items():
            if (folder, clip) not in found:
                encoded = _base64(audio.read_bytes()) if audio else ""
                found[folder, clip] = SampleClip(clip, encoded, clips.references[clip], [])
            caption = captions[clip][CAPTION_COLUMNS[1]]
            found[folder, clip].captions.append((name.text, run.seed, caption))
    return list(found.values())


def _extreme_audio(comparison: ClipComparison) -> dict[str, str]:
    names = [clip.name for side in comparison.extremes for clip in side]
    files = audio_of(comparison.folder, names)
    return {name: _base64(file.read_bytes()) for name, file in files.items()}


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
