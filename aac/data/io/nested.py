"""Make a table of JSON, YAML, or the mappings and lists that a program passes."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from aac.common.errors import InputError, listed
from aac.data.io.splits import split_word
from aac.data.io.table import (
    IsHeader,
    SourceTable,
    WrongTable,
    cell_text,
    column_name,
    make_table,
    shortened,
)
from aac.data.io.tree import is_audio_name

#: The keys under which a file wraps its content, in order of preference.
_WRAPPERS = ("annotations", "data", "predictions", "references", "results", "captions", "files")
_NOT_SPACE = re.compile(r"\S")
#: Whether a key is named for the rows that a caller wants, in a file that also has others.
HoldsRows = Callable[[str], bool]


class _RepeatedKeys(dict[str, Any]):
    """A JSON object that has a key twice. A plain one would keep only the last."""

    pairs: list[tuple[str, Any]]


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeated = _RepeatedKeys(plain)
    repeated.pairs = pairs
    return repeated


def parsed_json(name: str, text: str) -> Any:
    """JSON, or the list of the values in JSON Lines."""
    decoder, values, at = json.JSONDecoder(object_pairs_hook=_json_object, strict=False), [], 0
    try:
        while match := _NOT_SPACE.search(text, at):
            value, at = decoder.raw_decode(text, match.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}. Fix it there.") from error
    return values[0] if len(values) == 1 and isinstance(values[0], list | dict) else values


def nested_table(
    name: str, content: Any, is_header: IsHeader, holds_rows: HoldsRows | None = None
) -> SourceTable:
    """From records, perhaps under a key; from any of pandas' layouts; or from a mapping by id."""
    if not isinstance(content, Mapping):
        return _from_records(name, content if isinstance(content, list | tuple) else [content])
    values = list(content.values())
    if isinstance(content.get("columns"), list) and isinstance(content.get("data"), list):
        rows = (row if isinstance(row, list) else [row] for row in content["data"])
        return _from_records(name, [dict(zip(content["columns"], r, strict=False)) for r in rows])
    if isinstance(content.get("annotations"), list) and not is_header(_names(content)):
        return _from_records(name, _with_file_names(content))
    if _holds_columns(content, is_header):
        columns = {
            k: v if isinstance(v, Mapping) else dict(enumerate(v)) for k, v in content.items()
        }
        labels = dict.fromkeys(label for column in columns.values() for label in column)
        return _from_records(name, [{k: v.get(at) for k, v in columns.items()} for at in labels])
    if is_header(_names(content)):
        return _from_records(name, [content])
    if values and all(_is_split(key) and _are_records(each) for key, each in content.items()):
        return _from_records(name, [{"split": k, **row} for k in content for row in content[k]])
    if (key := _wrapper(name, content, holds_rows)) is not None:
        return nested_table(name, content[key], is_header, holds_rows)
    records = [
        {"key": key, **value} if isinstance(value, Mapping) else {"key": key, "caption": value}
        for key, value in getattr(content, "pairs", content.items())
    ]
    return replace(_from_records(name, records), keyed=True)


def _names(keys: Iterable[object]) -> list[str]:
    return [column_name(str(key)) for key in keys]


def _is_split(key: object) -> bool:
    return str(key).isalpha() and bool(split_word(str(key)))


def _are_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


def _holds_columns(content: Mapping[Any, Any], is_header: IsHeader) -> bool:
    """Whether it maps each column's name to its cells, as `DataFrame.to_json` writes by default."""
    values = list(content.values())
    if len(values) < 2 or not all(isinstance(each, Mapping | list) for each in values):
        return False
    numbered = all(isinstance(v, Mapping) and all(str(k).isdigit() for k in v) for v in values)
    return len(set(map(len, values))) == 1 and (numbered or is_header(_names(content)))


def _wrapper(name: str, content: Mapping[Any, Any], holds_rows: HoldsRows | None) -> Any:
    """The key that holds all the rows, or None for a mapping by id."""
    wrapping = [k for k, v in content.items() if _are_records(v) or isinstance(v, Mapping)]
    wanted = [key for key in wrapping if holds_rows and holds_rows(str(key))]
    if wanted[1:]:
        keys = listed([shortened(str(key)) for key in wanted])
        raise InputError(f"{name} has captions under several keys: {keys}. Keep one of them.")
    if key := next((key for key in (*wanted, *_WRAPPERS) if key in wrapping), None):
        return key
    if len(content) == len(wrapping) == 1 and isinstance(inner := content[wrapping[0]], Mapping):
        # As in {"clotho": {"a.wav": …}}.
        return wrapping[0] if inner and all(is_audio_name(str(key)) for key in inner) else None
    lists = [key for key, value in content.items() if _are_records(value)]
    # pycocoevalcap maps each id to a list of records.
    if not lists or (len(lists) == len(content) and (lists[1:] or len(content[lists[0]][0]) < 2)):
        return None
    if lists[1:] and not all(isinstance(each, list) for each in content.values()):
        keys = listed([shortened(str(key)) for key in lists])
        raise WrongTable(
            f"{name} has rows under several keys: {keys}. Rename the key that holds the captions "
            'to "data".'
        )
    return None if lists[1:] else lists[0]


def _with_file_names(coco: Mapping[str, Any]) -> list[Any]:
    """COCO's annotations name their clips by ids, whose files are listed apart."""
    listing = coco.get("images") or coco.get("audios")
    files = {
        cell_text(each["id"]): cell_text(each["file_name"])
        for each in (listing if isinstance(listing, list) else ())
        if isinstance(each, Mapping) and {"id", "file_name"} <= each.keys()
    }
    if not files or len(set(files.values()) - files.keys()) < len(files):
        return list(coco["annotations"])  # the names would not tell the clips apart

    def named(row: Any) -> Any:
        if not isinstance(row, Mapping):
            return row
        key = cell_text(row.get("image_id", row.get("audio_id")))
        return {"file_name": files.get(key, key), "key": key, **row}

    return list(map(named, coco["annotations"]))


def _from_records(name: str, records: Sequence[Any]) -> SourceTable:
    for number, record in enumerate(records, start=1):
        if not isinstance(record, Mapping):
            raise (WrongTable if number == 1 else InputError)(
                f"{name}, item {number}: an id or a caption is missing. Write each item as in "
                '{"image_id": "a.wav", "caption": "a dog barks"}.'
            )
    keys = list(dict.fromkeys(key for record in records for key in record))
    rows = [[record.get(key) for key in keys] for record in records]
    return make_table(name, keys, rows, unit="item")
