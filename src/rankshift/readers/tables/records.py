"""JSON: records, one record a line, and the forms that pandas writes."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rankshift.errors import InputError
from rankshift.readers.tables import limits
from rankshift.readers.tables.cells import RawTable, column_of
from rankshift.readers.tables.labelling_exports import are_tasks, task_records
from rankshift.readers.tables.names import is_item_name

Columns = list[tuple[Any, list[Any]]]
_SPACE = re.compile(r"\s*")
_FILE_NAME = re.compile(r".+\.[A-Za-z][A-Za-z0-9]{1,3}")


def read_json_table(path: Path, text: str) -> RawTable:
    limits.check_bytes(path, len(text), limits.MAX_OBJECT_BYTES)
    if text.count(",") + text.count("\n{") > limits.MAX_OBJECT_CELLS:
        raise InputError(
            f"{path} has more than the limit of {limits.MAX_OBJECT_CELLS:,} values\n"
            "  Save it as CSV or Parquet."
        )
    try:
        documents, lines = _parse(text)
        by_line = len(documents) != 1 or path.suffix.lower() in (".jsonl", ".ndjson")
        by_line &= len(documents) != 1 or isinstance(documents[0], dict)
        named = _columns(path, documents if by_line else documents[0])
        columns = [column_of(values) for _, values in named]
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON: {error}\n  Mend it, or write it again with a JSON library."
        ) from None
    if len({len(column) for column in columns}) != 1:
        raise _not_a_table(path)
    count = len(columns[0])
    by_line &= count <= len(lines)  # A task may have several annotations.
    rows = np.array(lines[len(lines) - count :], int) if by_line else np.arange(count) + 1
    return RawTable([str(name) for name, _ in named], columns, rows)


def _parse(text: str) -> tuple[list[Any], list[int]]:
    """Each top-level value, and the line on which it starts."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    documents, lines = [], []
    line, counted, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        document, end = decoder.raw_decode(text, start)
        documents.append(document)
        lines.append(line)
    return documents, lines


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key '{repeated}' occurs twice in one object")
    return content


def _all(values: Iterable[Any], kind: type) -> bool:
    return set(map(type, values)) == {kind}


def _columns(path: Path, document: Any) -> Columns:
    if are_tasks(document):
        return _from_records(path, task_records(path, document))
    if isinstance(document, list):
        if _all(document, dict):
            return _from_records(path, _segments(document))
        if _all(document, list) and _all(document[0], dict):  # A pipeline's records per image.
            return [("predictions", document)]
        if _all(document, list):
            return _from_rows(path, document[0], document[1:])
    elif isinstance(document, dict) and document:
        return _from_mapping(path, document)
    raise _not_a_table(path)


def _from_mapping(path: Path, document: dict[str, Any]) -> Columns:
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        index = [("", document["index"])] if isinstance(document.get("index"), list) else []
        return index + _from_rows(path, document["columns"], document["data"])
    wrapped = [value for value in values if isinstance(value, list) and _all(value, dict)]
    if len(wrapped) == 1 and not any(map(is_item_name, document)):
        if _holds_segments(wrapped[0]):  # of one video
            return _from_records(path, _segments([document]))
        numbered = "schema" in document  # pandas calls its row numbers 'index' in this form.
        columns = _from_records(path, _segments(wrapped[0]))
        return [("" if numbered and name == "index" else name, cells) for name, cells in columns]
    if _all(values, list):
        if len(wrapped) == len(values) or all(map(_FILE_NAME.fullmatch, document)):
            return [("item", list(document)), ("predictions", values)]
        return list(document.items())
    if _all(values, dict):
        if _keyed_by_row(document):
            return [("", list(document)), *_from_records(path, values)]
        by_row = _from_keys(path, values)
        return [("", by_row)] + [
            (name, [cells.get(key) for key in by_row]) for name, cells in document.items()
        ]
    if any(map(is_item_name, document)):
        return _from_records(path, [document])
    if not any(isinstance(value, list | dict) for value in values):
        return [("item", list(document)), ("label", values)]
    raise _not_a_table(path)


def _keyed_by_row(document: dict[str, dict[str, Any]]) -> bool:
    """Tells {row: {column: value}} from {column: {row: value}}."""
    inner = next(iter(document.values()))
    for sign in (is_item_name, _FILE_NAME.fullmatch):
        outside, inside = any(map(sign, document)), any(map(sign, inner))
        if outside != inside:
            return inside if sign is is_item_name else outside
    return len(document) > len(inner) and not all(map(str.isdigit, inner))


def _from_keys(path: Path, mappings: list[dict[str, Any]]) -> list[str]:
    keys = list(dict.fromkeys(key for mapping in mappings for key in mapping))
    short, long = sorted((len(keys), len(mappings)))
    limits.check_shape(path, long, short, limits.MAX_OBJECT_CELLS)
    return keys


def _holds_segments(value: Any) -> bool:
    is_records = isinstance(value, list) and bool(value) and isinstance(value[0], dict)
    return is_records and {"start", "end"} <= value[0].keys()


def _segments(videos: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A record per segment, from {"video_id": ..., "events": [{"start": ..., "end": ...}]}."""
    keys = (key for video in videos for key, value in video.items() if _holds_segments(value))
    if (name := next(keys, None)) is None:
        return videos
    records = []
    for video in videos:
        shared, listed = {k: v for k, v in video.items() if k != name}, video.get(name) or [{}]
        if not isinstance(listed, list) or not _all(listed, dict):
            raise ValueError(f"'{name}' must list segments, each with a start and an end")
        records += [shared | segment for segment in listed]
    return records


def _from_records(path: Path, records: list[dict[str, Any]]) -> Columns:
    columns: Columns = []
    for name in _from_keys(path, records):
        values = [record.get(name) for record in records]
        # As in {"item": ..., "scores": {"cat": 0.9, "dog": 0.1}}.
        columns += _from_records(path, values) if _all(values, dict) else [(name, values)]  # type: ignore[arg-type]
    return columns


def _from_rows(path: Path, header: list[Any], rows: list[Any]) -> Columns:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(header):
            raise InputError(
                f"{path}, row {number}: not a list of {len(header)} values\n"
                "  Give each row one value per column."
            )
    return [(name, [row[index] for row in rows]) for index, name in enumerate(header)]


def _not_a_table(path: Path) -> InputError:
    return InputError(
        f"{path} is JSON, but holds no table\n"
        '  Write a list of records, as in [{"item": "a.jpg", "label": "cat"}].'
    )
