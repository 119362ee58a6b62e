"""What Label Studio and CVAT export, as a row per annotation."""

import io
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from rankshift.errors import InputError
from rankshift.readers.tables import limits
from rankshift.readers.tables.cells import RawTable, column_of
from rankshift.readers.tables.names import CHOICE, base_names
from rankshift.readers.tables.table import Table

CVAT_FILE = "annotations.xml"
UPLOAD_COLUMN = "upload"
BOOKKEEPING = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")
MAX_XML_DEPTH = 30
_UPLOADED = re.compile(r".*/upload/(?:[0-9]+/)?[0-9a-f]{8}-([^/]+)")
_LOCAL_FILE = re.compile(r".*/data/local-files/?\?d=(.+)")


def is_label_studio(table: Table) -> bool:
    return bool(table.find("annotation_id") and table.find("annotator"))


def are_tasks(document: Any) -> bool:
    """Whether JSON is Label Studio's full export."""
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and {"data", "annotations"} <= first.keys()


def task_records(path: Path, tasks: list[Any]) -> list[dict[str, Any]]:
    """As in the CSV export. A model's pre-annotations and skipped tasks give no label."""
    records, has_choices = [], False
    for number, task in enumerate(tasks, 1):
        try:
            kept = [each for each in task["annotations"] if not each.get("was_cancelled")]
            for each in [each for each in kept if each.get("ground_truth")] or kept or [{}]:
                who = each.get("completed_by")
                who = who.get("email", who.get("id")) if isinstance(who, dict) else who
                own = {"annotation_id": each.get("id"), "annotator": who}
                choices = _choices(each.get("result", ()))
                records.append({**task["data"], **own, **choices})
                has_choices |= bool(choices)
        except (KeyError, TypeError, AttributeError):
            raise InputError(
                f"{path}, task {number}: not as Label Studio writes it\n  Export it again."
            ) from None
    if not has_choices:
        raise InputError(f"{path} has no choice for a whole image\n  Label some, and export again.")
    return records


def _choices(results: Iterable[Any]) -> dict[str, str]:
    """By question. One that concerns a drawn region is not about the whole image."""
    chosen: dict[str, list[str]] = {}
    for result in results:
        if result["type"] == "choices" and not {"x", "points", "rle"} & result["value"].keys():
            name = result.get("from_name", CHOICE)
            chosen.setdefault(name, []).extend(result["value"]["choices"])
    return {name: _joined(labels) for name, labels in chosen.items()}


def _joined(labels: Iterable[str]) -> str:
    return "|".join(sorted(set(labels)))


def with_plain_cells(table: Table) -> Table:
    """Label Studio's addresses as the files' own names, and its lists of choices as `a|b`."""
    cells, warnings = dict(table.cells), list(table.warnings)
    for column in table.columns:
        written = table.text(column)
        plain = written.map({text: _plain(text) for text in written.unique()})
        # Uploads from different folders can share a name, and must stay apart.
        if (clashes := written.groupby(plain).transform("nunique") > 1).any():
            clashes &= written.str.fullmatch(_UPLOADED.pattern)
        if clashes.any():
            warnings.append(
                f"{table.path}: several uploads were called '{plain[clashes].iloc[0]}', so such "
                "files keep Label Studio's names"
            )
        if (plain != written).any():
            cells[column] = pa.array(plain.mask(clashes, base_names(written)).tolist())
            if written.str.fullmatch(_UPLOADED.pattern).any():
                cells.setdefault(UPLOAD_COLUMN, pa.array(base_names(written).tolist()))
    return replace(table, cells=cells, warnings=tuple(warnings))


def _plain(text: str) -> str:
    if address := _LOCAL_FILE.fullmatch(text) or _UPLOADED.fullmatch(text):
        return unquote(address[1])
    if text.startswith("{"):
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            return _joined(json.loads(text)["choices"])
    return text


def read_cvat(path: Path, text: str) -> RawTable:
    """Each image's tags are its label, and their attributes further columns."""
    limits.check_bytes(path, len(text), limits.MAX_OBJECT_BYTES)
    records, drawn = [], 0
    for image in _images(path, text):
        tags = image.findall("tag")
        drawn += len(image) > len(tags)
        record = {a.get("name", ""): a.text for tag in tags for a in tag.findall("attribute")}
        record |= {"item": image.get("name"), "label": _joined(t.get("label", "") for t in tags)}
        records.append(record | ({"subset": image.get("subset")} if image.get("subset") else {}))
    if not any(record["label"] for record in records):
        raise InputError(
            f"{path} is XML, but has no image with a tag\n"
            "  Tag whole images in CVAT, and export them as 'CVAT for images'. Or give a table."
        )
    header = list(dict.fromkeys(["item", "label", *(name for row in records for name in row)]))
    limits.check_shape(path, len(records), len(header), limits.MAX_OBJECT_CELLS)
    columns = [column_of([record.get(name) for record in records]) for name in header]
    warnings = [f"{path}: only tags are labels, not the shapes drawn on {drawn:,} image(s)"]
    return RawTable(header, columns, np.arange(len(records)) + 1, warnings if drawn else [])


def _images(path: Path, text: str) -> Iterable[Any]:
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import ParseError, iterparse

    depth, fix = 0, "Export it again as 'CVAT for images'."
    try:
        for event, element in iterparse(io.StringIO(text), ("start", "end"), forbid_dtd=True):
            depth += 1 if event == "start" else -1
            if depth > MAX_XML_DEPTH:
                raise InputError(f"{path} is XML nested over {MAX_XML_DEPTH} deep\n  {fix}")
            if event == "end" and depth == 1:
                if element.tag == "image":
                    yield element
                element.clear()
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities or a document type\n  {fix}") from None
    except ParseError as error:
        raise InputError(f"{path} is damaged or cut-off XML ({error})\n  {fix}") from None
