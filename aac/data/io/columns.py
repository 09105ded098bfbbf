"""Which column of a table names the clips, and which hold their captions."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from aac.config.flags import CorpusFlags
from aac.data.io.clip_names import spellings
from aac.data.io.table import SourceTable, cell_text, column_name
from aac.data.io.tree import is_audio_name

Role = Literal["predictions", "references", "corpus"]

#: In order of preference.
ID_COLUMNS = """file_name filename fname file_path filepath audio_path audio_filepath audio_file
    audio_name path file wav audio location youtube_id ytid image_id audio_id audiocap_id clip
    id key""".split()
VIDEO_IDS = ("youtube_id", "ytid")
#: These often number the rows, so a column of file names goes before them.
_NUMBERS = ("clip", "id", "key")
_PREDICTED = re.compile(
    r"(model_)?(predict(ion|ed)|pred|hyp(othes[ie]s)?|cand(idate)?|gen(erated|eration)?|output"
    r"|response)s?(_(caption|text|sentence|answer)s?)?|captions?_(pred|prediction|generated)"
)
#: The names of references, from the surest to the least sure. Each may have a number behind it.
_REFERENCES = (
    re.compile(r"captions?|caption_reference|references?"),
    re.compile(
        r"m?refs?|gts?|ground_?truths?|targets?|(ref|reference|gt|ground_truth|target|true)_"
        r"(caption|text|answer)s?|captions?_gt|(all|mult|multi)_(caption|reference|ref)s"
    ),
    re.compile(r"texts?|descriptions?|sentences?|annotations|answers?"),
)
#: In data for instruction tuning these hold the references.
_ALSO_REFERENCES = ("output", "response")
_PROMPT = re.compile(r"prompt|question|instruction|input|query|messages|conversation")
COLUMN_FLAGS = {
    "predictions": ("--id-column", "--prediction-column"),
    "references": ("--id-column", "--reference-column"),
    "corpus": ("--audio-column", "--caption-column"),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a user has said about a table. Whatever is not said is recognised."""

    #: The first of these that a table has.
    ids: Sequence[str] = ()
    captions: Sequence[str] = ()
    split: str | None = None
    #: By a value in the split column, its split. Rows with other values are for training.
    split_values: Mapping[str, str] = field(default_factory=dict)
    start: str | None = None
    end: str | None = None
    duration: str | None = None
    time_unit: str | None = None
    #: A corpus's longer clips are left out.
    max_seconds: float | None = None

    @classmethod
    def of(cls, flags: CorpusFlags) -> "ReadOptions":
        return cls(
            ids=[flags.audio_column] if flags.audio_column else [],
            captions=flags.caption_column,
            split=flags.split_column,
            split_values=flags.split_values or {},
            start=flags.start_column,
            end=flags.end_column,
            duration=flags.duration_column,
            time_unit=flags.time_unit,
            max_seconds=flags.max_seconds,
        )

    def is_header(self, names: Sequence[str]) -> bool:
        ids, captions = (set(map(column_name, each)) for each in (self.ids, self.captions))
        has_id = any(name in ids or name in ID_COLUMNS for name in names)
        return has_id and any(name in captions or _is_caption_name(name) for name in names)


def _is_caption_name(name: str) -> bool:
    patterns = (_PREDICTED, *_REFERENCES)
    return name == "caption_predicted" or any(p.fullmatch(_stem(name)) for p in patterns)


def names_captions(role: Role, key: str) -> bool:
    """Whether a key of a JSON file is named for this side's captions."""
    patterns = [_PREDICTED] if role == "predictions" else _REFERENCES[:2]
    return any(pattern.fullmatch(column_name(key)) for pattern in patterns)


def _stem(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def caption_columns(table: SourceTable, role: Role, options: ReadOptions) -> list[str]:
    flag = COLUMN_FLAGS[role][1]
    if options.captions:
        return [column for given in options.captions for column in _named(table, flag, given)]
    if role == "predictions":
        return _prediction_column(table, flag)
    tiers = [[c for c in table.headings if each.fullmatch(_stem(c))] for each in _REFERENCES]
    tiers[1:] = ([c for c in tier if _holds_text(table, c)] for tier in tiers[1:])
    texts = [column for column in tiers[2] if _stem(column) == "text"]
    if role == "corpus":
        found = tiers[0] or (texts and tiers[2]) or tiers[1] or tiers[2]
    else:
        sentences = sentence_columns(table)
        if any(column in sentences for column in tiers[2]):  # `target` may hold a class's name
            tiers[1] = [column for column in tiers[1] if column in sentences]
        # In a system's output, `caption` or `text` beside `ground_truth` may be the prediction.
        rivals = [c for c in texts if tiers[1] and c in sentences and _varies(table, c)]
        found = tiers[0] + tiers[1] + rivals or tiers[2]
    if not found:
        raise table.missing("column that is named for captions", flag)
    plurals = any(f"{column}s" in found for column in found)
    if plurals or len({_stem(column).removesuffix("s") for column in found}) > 1:
        raise table.ambiguous("the captions", found, flag)
    return sorted(found, key=lambda name: (len(name), name))


def _named(table: SourceTable, flag: str, given: str) -> list[str]:
    """`ref` also names `ref_1`, `ref_2` and so on."""
    numbered = [column for column in table.headings if _stem(column) == column_name(given)]
    return (
        numbered
        if column_name(given) not in numbered and numbered
        else [table.column_for(flag, given)]
    )


def _prediction_column(table: SourceTable, flag: str) -> list[str]:
    if "caption_predicted" in table.headings:
        return ["caption_predicted"]
    found = [c for c in table.headings if _PREDICTED.fullmatch(c) and _holds_text(table, c)]
    if found and all(column in _ALSO_REFERENCES for column in found):
        others = (c for c in sentence_columns(table) if not _is_caption_name(c))
        found += [c for c in others if _varies(table, c) and not _PROMPT.search(c)]
    if not found:
        plain = [
            c for c in table.headings if _stem(c).rstrip("s") in ("caption", "text", "sentence")
        ]
        if len(plain) > 1 and len(set(map(_stem, plain))) == 1:
            return plain  # references in the place of predictions, which has an error of its own
        found = list(dict.fromkeys([*plain, *sentence_columns(table)]))
        if len(found) == 1 and not plain and any(p.fullmatch(found[0]) for p in _REFERENCES[:2]):
            found = []
    if not found:
        raise table.missing("column that is named for a system's captions", flag)
    if any(table.values(other) != table.values(found[0]) for other in found[1:]):
        raise table.ambiguous("the system's captions", found, flag)
    return found[:1]


def sentence_columns(table: SourceTable) -> list[str]:
    """Those, other than ids and file names, whose cells have several words."""
    return [
        column
        for column in table.headings
        if column not in ID_COLUMNS
        and _holds_text(table, column)
        and _mostly(table, column, lambda text: " " in text.strip() and not is_audio_name(text))
    ]


def _holds_text(table: SourceTable, column: str) -> bool:
    """CoNeTTE's `preds` has token numbers, and ESC-50's `target` a class number."""
    return not _mostly(table, column, lambda text: not re.search(r"[^\W\d_e]", text))


def _varies(table: SourceTable, column: str) -> bool:
    return len({*map(cell_text, table.sample(column))}) > 1


def _mostly(table: SourceTable, column: str, test: Callable[[str], bool]) -> bool:
    cells = table.sample(column)
    return 2 * sum(test(cell_text(cell)) for cell in cells) > len(cells)


def id_column(
    table: SourceTable,
    role: Role,
    options: ReadOptions,
    captions: Sequence[str],
    on_disk: Container[str],
) -> str:
    """`on_disk` has the names of a corpus's audio files, without their extensions."""
    flag = COLUMN_FLAGS[role][0]
    if given := [name for name in map(column_name, options.ids) if name in table.headings]:
        return given[0]
    if options.ids and role == "corpus":
        return table.column_for(flag, options.ids[0])
    others = [column for column in table.headings if column not in captions]
    files = [column for column in others if _mostly(table, column, is_audio_name)]
    known = [column for column in ID_COLUMNS if column in others]
    # A placeholder, as WavCaps has under `audio`, is the same in every row.
    known = [c for c in known if c in files or _varies(table, c)] or known
    if known and (known[0] == "file_name" or not (known[0] in (*files, *_NUMBERS) and files)):
        return known[0]
    if table.keyed and "key" in files:
        return "key"
    first = known[0] if known and known[0] in files else next(iter(files), None)
    if first is None:
        raise table.missing("column that is named for the clips' files or ids", flag)
    rivals = [column for column in files if not _same_files(table, first, column)]
    if first in known:
        rivals = rival_audio(table, first, on_disk)
    if rivals:
        raise table.ambiguous("the clips' audio", [first, *rivals], flag)
    return first


def rival_audio(table: SourceTable, chosen: str, on_disk: Container[str]) -> list[str]:
    """The columns that name other files than `chosen` does, which are there too."""
    return [
        column
        for column in table.headings
        if _mostly(table, column, lambda t: is_audio_name(t) and spellings(t)[-1] in on_disk)
        and _mostly(table, chosen, is_audio_name)
        and not _same_files(table, chosen, column)
    ]


def _same_files(table: SourceTable, one: str, other: str) -> bool:
    """Whether one column's paths end as the other's do, extensions aside."""

    def parts(cell: object) -> list[str]:
        *folders, name = re.split(r"[/\\]", cell_text(cell))
        return [spellings(name)[-1], *(each for each in reversed(folders) if each != ".")]

    pairs = zip(table.sample(one), table.sample(other), strict=False)
    return all(a == b for x, y in pairs for a, b in zip(parts(x), parts(y), strict=False))
