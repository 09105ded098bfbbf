"""Read any system's captions, or references, from a table or from JSON."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aac.config.errors import InputError
from aac.config.text import read_text
from aac.data.splits import split_word
from aac.data.table import column_name, read_table
from aac.data.tree import is_sound

MAX_CHARACTERS = 2000

#: The first of these that a file has names its clips.
_IDS = """file_name filename fname file_path filepath audio_path audio_filepath audio_file
    audio_name path file wav audio location youtube_id ytid image_id audio_id audiocap_id clip
    id""".split()
_VIDEO_IDS = ("youtube_id", "ytid")
_SPLIT = re.compile(r"(\w+_)?split(_name)?|subset|set|partition")
_STARTS = ("start_time", "start", "start_s", "start_sec", "start_seconds", "onset")
#: What R, pandas and spreadsheets write where a clip has fewer captions than there are columns.
_ABSENT = (None, "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null")
_PREDICTED = """caption_predicted predicted_caption caption_pred generated_caption prediction
    predicted pred generated hypothesis candidate""".split()
_REFERENCE = re.compile(r"captions?|(caption_reference|caption|reference)(_\d+)?")
#: Taken for the captions only where no column is called so.
_TEXT = re.compile(r"(text|description|sentence)(_\d+)?")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


@dataclass(frozen=True)
class Entry:
    """A row of a table, or an item of a JSON file."""

    id: str
    captions: tuple[str, ...]
    #: As in "line 7".
    place: str
    #: Whether it is one caption of a clip, so that other entries may have the same id.
    partial: bool = False
    #: From AudioCaps' columns: where the clip starts in its video, and the row's own id.
    start: str | None = None
    row_id: str | None = None
    #: Whether `id` is a YouTube id.
    video: bool = False
    split: str | None = None


def read_entries(source: object, predicted: bool) -> list[Entry]:
    """The entries of a system's output if `predicted`, else of references."""
    name = describe(source, predicted)
    if not isinstance(source, Path):
        entries = list(_from_json(name, source, predicted))
    elif (content := _parsed_json(source)) is not None:
        entries = list(_from_json(name, content, predicted))
    else:
        entries = _from_table(source, predicted)
    if not entries:
        raise InputError(f"{name} has no captions. Check that it is the right one.")
    for entry in entries:
        if not entry.id.strip():
            raise InputError(f"{name}, {entry.place}: the clip has no id. Add it, or remove this.")
        if entry.id.strip() == "#NAME?":
            raise InputError(
                f"{name}, {entry.place}: the id is #NAME?, which a spreadsheet makes of one that "
                "begins with '-'. Use the table as it was before."
            )
        if predicted and len(entry.captions) != 1:
            raise InputError(
                f"{name}, {entry.place}: a system gives one caption per clip, and this has "
                f"{len(entry.captions)}. The predictions come first, then the references."
            )
        if max(map(len, entry.captions), default=0) > MAX_CHARACTERS:
            raise InputError(
                f"{name}, {entry.place}: a caption is over {MAX_CHARACTERS:,} characters. Cut it, "
                "or look there for a double quote that is not closed."
            )
    return entries


def references_in(path: Path) -> list[Entry] | None:
    """None where a file is about something else. A faulty table of captions is still an error."""
    try:
        entries = read_entries(path, False)
    except _NoCaptions:
        return None
    except InputError:
        if speaks_of_captions(path):
            raise
        return None
    # Any JSON object reads as captions by id.
    about_sound = path.suffix.lower() != ".json" or is_sound(entries[0].id)
    return entries if about_sound or speaks_of_captions(path) else None


def speaks_of_captions(path: Path) -> bool:
    """Whether a column or a key near the file's start is called so."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(4096).lower().replace(b"\0", b"")
        json_form = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
        return bool(re.search(rb'"caption\w*"\s*:' if json_form else rb"caption", start))
    return False


def by_clip(references: Sequence[Entry]) -> dict[str, list[Entry]]:
    starts: dict[str, set[str | None]] = {}
    for entry in references:
        starts.setdefault(entry.id, set()).add(entry.start)
    clips: dict[str, list[Entry]] = {}
    for entry in references:
        # Two parts of one video are two clips.
        name = entry.id if len(starts[entry.id]) == 1 else f"{entry.id}_{entry.start}"
        clips.setdefault(name, []).append(entry)
    return clips


def captions_of(rows: Sequence[Entry]) -> tuple[str, ...]:
    """A clip's captions. Those that have a row each are sorted, as rows' order means nothing."""
    once = without_repeats(rows)
    texts = (
        sorted(text for row in once for text in row.captions)
        if rows[0].partial
        else rows[0].captions
    )
    return tuple(filter(None, texts))


def without_repeats(rows: Sequence[Entry]) -> list[Entry]:
    """Two people may write the same caption, but not under one `audiocap_id`."""
    keys = [(row.row_id, row.captions) if row.video and row.row_id else row for row in rows]
    return list(dict(zip(keys, rows, strict=True)).values())


class _NoCaptions(InputError):
    pass


def describe(source: object, predicted: bool) -> str:
    return str(source) if isinstance(source, Path) else ("references", "predictions")[predicted]


def _from_table(path: Path, predicted: bool) -> list[Entry]:
    found = []

    def is_header(names: Sequence[str]) -> bool:
        found.append(
            any(name in _IDS for name in names) and bool(_caption_columns(names, predicted))
        )
        return found[-1]

    wanted = "file_name and caption (or caption_1, caption_2...), or youtube_id and caption"
    try:
        rows = read_table(
            path, is_header, "file_name and caption_predicted" if predicted else wanted
        )
    except InputError as error:
        if found and not any(found):
            raise _NoCaptions(str(error)) from error
        raise
    return [_entry(str(path), f"line {row.line}", row.cells, predicted) for row in rows]


def _caption_columns(names: Sequence[str], predicted: bool) -> list[str]:
    own = [name for name in _PREDICTED if predicted and name in names][:1]
    others = [n for n in names if _REFERENCE.fullmatch(n) and not (predicted and "reference" in n)]
    others = others or [name for name in names if _TEXT.fullmatch(name)]
    return own or sorted(others, key=lambda name: (len(name), name))


def _entry(name: str, place: str, cells: Mapping[str, Any], predicted: bool) -> Entry:
    column = next((column for column in _IDS if column in cells), None)
    columns = _caption_columns(list(cells), predicted)
    if column is None or not columns:
        raise (_NoCaptions if place == "item 1" else InputError)(
            f"{name}, {place}: an id or a caption is missing. Write each item as in "
            '{"image_id": "a.wav", "caption": "a dog barks"}.'
        )
    if column not in _VIDEO_IDS and not is_sound(str(cells[column])):
        # A row's number is no match for a column that holds files, whatever that is called.
        files = (c for c in cells if c not in columns and is_sound(str(cells[c])))
        column = next(files, column) if column in ("id", "clip") else column
    if predicted and columns[0] not in _PREDICTED:
        # Beside another column of text, a plain `caption` may well be the reference.
        texts = [
            c for c in cells if c not in (column, *columns, *_IDS) and " " in str(cells[c]).strip()
        ]
        if texts:
            raise InputError(
                f"{name}, {place}: either '{columns[0]}' or '{texts[0]}' may be the system's "
                "caption. Call the right one caption_predicted."
            )
    values = [_unpacked(cells[column]) for column in columns]
    if len(values) > 1:
        values = ["" if value in _ABSENT or value != value else value for value in values]
    splits = [
        c for c in cells if _SPLIT.fullmatch(c) or (c == "fold" and split_word(str(cells[c])))
    ]
    single = len(values) == 1 and not isinstance(values[0], list | tuple)
    start, row_id, split = (
        next((_id(name, place, cells[c]).strip() for c in known if cells.get(c) is not None), None)
        for known in (_STARTS, ["audiocap_id"], splits)
    )
    clip, video = _id(name, place, cells[column]), column in _VIDEO_IDS
    return Entry(
        clip.strip().removeprefix("'") if video else clip,
        tuple(text for value in values for text in _texts(name, place, value)),
        place,
        partial=single and not predicted and not columns[0][-1].isdigit(),
        start=start and _plain_number(start),
        row_id=row_id and _plain_number(row_id),
        video=video,
        split=split,
    )


def _unpacked(cell: object) -> object:
    """pandas and NumPy write a list into one cell, as `['a', 'b']` or `['a' 'b']`."""
    if isinstance(cell, str) and re.fullmatch(rf"\s*[\[(](?:\s*(?:{_QUOTED}),?)+\s*[\])]\s*", cell):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(text) for text in re.findall(_QUOTED, cell)]
    return cell


def _plain_number(text: str) -> str:
    """`30.0` and `30,00` are `30`."""
    return re.sub(r"^(\d+)[.,]0{1,2}$|^(\d+)\.0+$", lambda match: match[1] or match[2], text)


class _Object(dict[str, Any]):
    """A JSON object that keeps its repeated keys, of which a plain one would keep the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _parsed_json(path: Path) -> Any:
    """The content of a JSON or JSON Lines file, or None for a table."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a pipe. Name a plain file.")
    text = read_text(path)
    if not re.match(r'\s*(\[\s*[{\]]|\{\s*["}])', text) and not path.suffix.lower().startswith(
        ".json"
    ):
        return None
    decoder, values, at = json.JSONDecoder(object_pairs_hook=_Object, strict=False), [], 0
    try:
        while match := re.compile(r"\S").search(text, at):
            value, at = decoder.raw_decode(text, match.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Mend it there.") from error
    return values[0] if len(values) == 1 and isinstance(values[0], list | dict) else values


def _from_json(name: str, content: Any, predicted: bool) -> Iterator[Entry]:
    files: dict[str, str] = {}
    if isinstance(content, Mapping) and isinstance(content.get("annotations"), list):
        images = content.get("images") or content.get("audios")
        for image in images if isinstance(images, list) else ():
            if isinstance(image, Mapping) and {"id", "file_name"} <= image.keys():
                files[_id(name, "images", image["id"])] = _id(name, "images", image["file_name"])
        if len(set(files.values()) - files.keys()) < len(files):
            files = {}  # they would not tell the clips apart
        content = content["annotations"]
    if isinstance(content, Mapping) and not any(key in content for key in _IDS):
        for number, (key, value) in enumerate(getattr(content, "pairs", content.items()), start=1):
            place = f"item {number}"
            yield Entry(_id(name, place, key), _texts(name, place, value), place)
        return
    for number, item in enumerate(content if isinstance(content, list) else [content], start=1):
        cells = {column_name(k): v for k, v in item.items()} if isinstance(item, Mapping) else {}
        entry = _entry(name, f"item {number}", cells, predicted)
        yield replace(entry, id=files[entry.id], row_id=entry.id) if entry.id in files else entry


def _id(name: str, place: str, value: object) -> str:
    if isinstance(value, Mapping) and "path" in value:  # as Hugging Face's datasets export sound
        value = value["path"]
    if isinstance(value, bool | Mapping | list) or value is None:
        raise InputError(f"{name}, {place}: {value!r} is not an id. Use text or a number.")
    return _normal(str(value))


def _texts(name: str, place: str, value: object) -> tuple[str, ...]:
    texts = []
    for item in value if isinstance(value, list | tuple) else [value]:
        text = item.get("caption") if isinstance(item, Mapping) else item
        if not isinstance(text, str):
            raise InputError(
                f'{name}, {place}: the caption {item!r:.80} is not text. For none, write "".'
            )
        texts.append(" ".join(_normal(text).split()))
    return tuple(texts)


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())
