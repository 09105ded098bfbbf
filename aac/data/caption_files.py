"""Read any system's captions, or references, from a table or from JSON."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aac.config.errors import InputError
from aac.config.text import read_text
from aac.data.table import column_name, read_table

MAX_CHARACTERS = 2000

#: The first of these that a file has names its clips.
_IDS = "file_name filename fname youtube_id image_id audio_id audiocap_id file clip id".split()
_PREDICTED = ("caption_predicted", "predicted_caption", "prediction")
_REFERENCE = re.compile(r"captions?|(caption_reference|caption|reference)(_\d+)?")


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


def read_entries(source: Path | Mapping[Any, Any], predicted: bool) -> list[Entry]:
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


def describe(source: Path | Mapping[Any, Any], predicted: bool) -> str:
    return str(source) if isinstance(source, Path) else ("references", "predictions")[predicted]


def _from_table(path: Path, predicted: bool) -> list[Entry]:
    def is_header(names: Sequence[str]) -> bool:
        return any(name in _IDS for name in names) and bool(_caption_columns(names, predicted))

    wanted = "file_name and caption_1, or youtube_id and caption (the references come second)"
    rows = read_table(path, is_header, "file_name and caption_predicted" if predicted else wanted)
    return [_entry(str(path), f"line {row.line}", row.cells, predicted) for row in rows]


def _caption_columns(names: Sequence[str], predicted: bool) -> list[str]:
    own = [name for name in _PREDICTED if predicted and name in names][:1]
    others = [name for name in names if _REFERENCE.fullmatch(name)]
    return own or sorted(others, key=lambda name: (len(name), name))


def _entry(name: str, place: str, cells: Mapping[str, Any], predicted: bool) -> Entry:
    column = next((column for column in _IDS if column in cells), None)
    columns = _caption_columns(list(cells), predicted)
    if column is None or not columns:
        raise InputError(
            f"{name}, {place}: an id or a caption is missing. Write each item as in "
            '{"image_id": "a.wav", "caption": "a dog barks"}.'
        )
    single = len(columns) == 1 and not isinstance(cells[columns[0]], list | tuple)
    start, row_id = (
        _id(name, place, cells[extra]).strip() if extra in cells else None
        for extra in ("start_time", "audiocap_id")
    )
    return Entry(
        _id(name, place, cells[column]),
        tuple(text for each in columns for text in _texts(name, place, cells[each])),
        place,
        partial=single and not predicted and not columns[0][-1].isdigit(),
        start=start,
        row_id=row_id,
    )


class _Object(dict[str, Any]):
    """A JSON object that keeps its repeated keys, of which a plain one would keep the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _parsed_json(path: Path) -> Any:
    """The content of a JSON or JSON Lines file, or None for a table."""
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
        for image in content.get("images") or content.get("audios") or ():
            if isinstance(image, Mapping) and {"id", "file_name"} <= image.keys():
                files[_id(name, "images", image["id"])] = _id(name, "images", image["file_name"])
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
