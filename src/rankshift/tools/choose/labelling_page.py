"""One offline page on which to label the frames of a request. It holds no model's opinion."""

import string
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from rankshift.columns.marks import NO_FINDING
from rankshift.files import content_hash, write_text
from rankshift.readers.references import reference_hash
from rankshift.readers.tables.writing import csv_cell
from rankshift.report.blocks import Picture
from rankshift.report.page import page_assets, thumbnail
from rankshift.tools.choose.answers import CANT_TELL, OTHER

PAGE = "label.html"
PACKAGE = "rankshift.tools.choose"
PROGRESS_FORMAT = 2  # of what a browser keeps
KEYS = "1234567890" + string.ascii_lowercase
SIDE = 1024  # pixels, at most


def write_labelling_page(
    path: Path,
    items: Sequence[str],
    answers: Mapping[str, str],
    classes: Sequence[str],
    images: Mapping[str, Path],
    rounds: Sequence[int] = (),
    of_findings: bool = False,
) -> int:
    """Shows `items` in order, with their `answers` so far. `rounds` has each one's, from 0.
    With `of_findings`, any number of the `classes` can be ticked.

    Returns how many items without an answer are left out, for lack of a readable image.
    """
    pictures = {
        row: picture
        for row, item in enumerate(items)
        if item in images and (picture := thumbnail(Picture(images[item]), SIDE, 95))
    }
    frames = [
        {
            # An answer stays with its name and image, in whichever page they come again.
            "id": content_hash([items[row], reference_hash(images[items[row]])])[:16],
            "row": row,
            "name": items[row],
            "image": picture,
        }
        for row, picture in pictures.items()
    ]
    named = zip_longest(classes, KEYS[: len(classes)], fillvalue="")
    keyed = [_choice(name, name, key) for name, key in named]
    # None of the classes, or a list of findings, means something else among other classes.
    among = content_hash([*classes, *[NO_FINDING] * of_findings])[:16]
    none = (NO_FINDING, "No finding") if of_findings else (OTHER, "None of these")
    others = [_choice(*none, "-") | {"code": among}, _choice(CANT_TELL, "Can't tell", "?")]
    request = {
        # Later rounds only add items, so the first one stands for the request.
        "store": f"rankshift/{PROGRESS_FORMAT}/{content_hash(items[0])[:16]}",
        "firstFormatStores": []
        if of_findings
        else [*_first_format_stores(items, rounds, pictures)],
        "rows": [[csv_cell(item), csv_cell(answers.get(item, ""))] for item in items],
        "frames": frames,
        "choices": others if of_findings else [*keyed, *others],
        "findings": keyed if of_findings else [],
        "among": among,
    }
    templates = Environment(
        loader=PackageLoader(PACKAGE, "assets"), autoescape=True, undefined=StrictUndefined
    )
    assets = page_assets(
        PACKAGE, "judging.css", "label.css", "judging.js", "progress.js", "label.js"
    )
    write_text(path, templates.get_template("label.html.jinja").render(request=request, **assets))
    return sum(item not in answers and row not in pictures for row, item in enumerate(items))


def _choice(label: str, text: str, key: str) -> dict[str, str]:
    """A browser keeps the `code`, and the saved file gets the `cell`."""
    return {"text": text, "key": key, "code": label, "cell": csv_cell(label)}


def _first_format_stores(
    items: Sequence[str], rounds: Sequence[int], pictures: Mapping[int, str]
) -> Iterator[str]:
    """Where a page of 0.2.0 may have kept its progress, the oldest first.

    That depended on the items asked for until then, and on the first one without an answer.
    """
    for end in np.bincount(rounds).cumsum() if len(rounds) else [len(items)]:
        for picture in (picture for row, picture in pictures.items() if row < end):
            yield f"rankshift-{content_hash([1, list(items[:end]), [picture]])[:24]}"
