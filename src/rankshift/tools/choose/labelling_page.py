"""One offline page on which to label the frames of a request. It holds no model's opinion."""

import base64
import hashlib
import string
from collections.abc import Mapping, Sequence
from importlib import resources
from itertools import zip_longest
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from rankshift.files import content_hash, write_text
from rankshift.readers.tables.writing import csv_cell
from rankshift.report.blocks import Picture
from rankshift.report.page import thumbnail
from rankshift.tools.choose.answers import CANT_TELL, OTHER

PAGE = "label.html"
PAGE_FORMAT = 1  # of the progress that a browser keeps
KEYS = "1234567890" + string.ascii_lowercase
SIDE = 1024  # pixels, at most


def write_labelling_page(
    path: Path,
    items: Sequence[str],
    answers: Mapping[str, str],
    classes: Sequence[str],
    images: Mapping[str, Path],
) -> int:
    """Shows those `items` that have no answer, in order. Returns how many lack a readable image."""
    waiting = [index for index, item in enumerate(items) if item not in answers]
    pictures = {
        n: thumbnail(Picture(images[items[n]]), SIDE, 95) for n in waiting if items[n] in images
    }
    frames = [{"row": row, "image": image} for row, image in pictures.items() if image]
    choices = [
        *(
            {"text": name, "key": key, "cell": csv_cell(name)}
            for name, key in zip_longest(classes, KEYS[: len(classes)], fillvalue="")
        ),
        {"text": "None of these", "key": "-", "cell": csv_cell(OTHER)},
        {"text": "Can't tell", "key": "?", "cell": csv_cell(CANT_TELL)},
    ]
    rows = [[csv_cell(item), csv_cell(answers.get(item, ""))] for item in items]
    identity = content_hash([PAGE_FORMAT, list(items), [frame["image"] for frame in frames[:1]]])
    script = _asset("label.js")
    html = (
        Environment(autoescape=True, undefined=StrictUndefined)
        .from_string(_asset("label.html.jinja"))
        .render(
            request={"store": f"rankshift-{identity[:24]}", "rows": rows, "frames": frames},
            choices=choices,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
    write_text(path, html)
    return len(waiting) - len(frames)


def _asset(name: str) -> str:
    return (resources.files("rankshift.tools.choose") / "assets" / name).read_text(encoding="utf-8")
