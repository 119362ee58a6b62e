"""One page that opens offline, with its figures and tables saved beside it."""

import base64
import hashlib
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import import_module, resources
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from rankshift import __version__
from rankshift.errors import InputError
from rankshift.files import shorten_paths, write_text
from rankshift.parallel import parallel_map
from rankshift.readers.tables import write_table
from rankshift.report import tables
from rankshift.report.blocks import (
    Block,
    Figure,
    Folded,
    Gallery,
    Passage,
    Picture,
    ReportTable,
    Section,
    Switch,
    When,
)

if TYPE_CHECKING:
    from rankshift.report.figures.drawing import Drawing


def write_page(
    out: Path,
    title: str,
    sections: Sequence[Section],
    subtitle: str = "",
    switches: Sequence[Switch] = (),
    *,
    figures: bool = True,
    stamp: str = "",
    headers: Mapping[str, str] | None = None,
) -> Path:
    """Writes report.html, figures/ and tables/ into the folder `out`, and returns the page.

    Without `figures`, figures and galleries are left out. A `stamp` goes on every figure and
    saved table, since those are shared without the page. `headers` retitles columns.
    """
    headers = headers or {}
    sections = [
        replace(section, blocks=kept)
        for section in sections
        if (kept := _prepare(section.blocks, figures, stamp, headers))
    ]
    blocks = [block for section in sections for block in _flatten(section.blocks)]
    if drawn := [block for block in blocks if isinstance(block, Figure) and block.saved]:
        import_module("rankshift.report.figures.printing")  # once, before any process is forked
    list(parallel_map(partial(_print, out), drawn))
    _save(blocks, out)

    html = _template().render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        switches=switches,
        defaults={switch.name: switch.default for switch in switches}.items(),
        **page_assets("rankshift.report", "page.css", "page.js"),
        version=__version__,
    )
    write_text(out / "report.html", html)
    return out / "report.html"


def file_stem(name: str) -> str:
    """Users' names reach file names. One that had to be changed gets a hash, to stay unique."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:80]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _prepare(
    blocks: Sequence[Block], figures: bool, stamp: str, headers: Mapping[str, str]
) -> list[Block]:
    """The blocks to show, stamped, without containers that end up empty."""
    kept = []
    for block in blocks:
        if isinstance(block, Folded | When):
            block = replace(block, blocks=_prepare(block.blocks, figures, stamp, headers))
            if not block.blocks:
                continue
        if isinstance(block, ReportTable):
            block = replace(block, caption=tables.full_caption(block), headers=headers)
        if figures or not isinstance(block, Figure | Gallery):
            kept.append(_stamped(block, stamp) if stamp else block)
    return kept


def _stamped(block: Block, stamp: str) -> Block:
    if isinstance(block, ReportTable) and block.name:
        return replace(block, caption=f"{block.caption} {stamp}.".lstrip())
    if isinstance(block, Figure):
        narrow = block.narrow and block.narrow.stamped(stamp)
        return replace(block, drawing=block.drawing.stamped(stamp), narrow=narrow)
    return block


def _flatten(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from _flatten(block.blocks) if isinstance(block, Folded | When) else [block]


def _save(blocks: Sequence[Block], out: Path) -> None:
    """Writes the named tables and passages."""
    for block in blocks:
        if isinstance(block, ReportTable) and block.name:
            stem = f"tables/{file_stem(block.name)}"
            write_text(out / f"{stem}.tex", tables.to_latex(block))
            write_text(out / f"{stem}.md", tables.to_markdown(block))
            write_table(tables.to_text_frame(block), out / f"{stem}.csv")
        elif isinstance(block, Passage):
            stem = f"tables/{file_stem(block.name)}"
            write_text(out / f"{stem}.tex", tables.latex_text(block.text) + "\n")
            write_text(out / f"{stem}.md", tables.markdown_text(block.text) + "\n")


def _print(out: Path, figure: Figure) -> None:
    from rankshift.report.figures.printing import save

    stem = f"figures/{file_stem(figure.name)}"
    write_text(out / f"{stem}.svg", _svg(figure.drawing))
    save(figure.drawing, out / f"{stem}.pdf", out / f"{stem}.png")


def _svg(drawing: "Drawing") -> str:
    from rankshift.report.figures.svg import to_svg  # a page without figures needs no Matplotlib

    return to_svg(drawing)


def thumbnail(picture: Picture, size: int, quality: int = 85) -> str:
    """A data URI, or "" for an unreadable image, which must not fail the whole report."""
    from rankshift.readers.images import open_image

    source = picture.source
    try:
        image = open_image(source, size) if isinstance(source, Path) else source.convert("RGB")
    except InputError:
        return ""
    image.thumbnail((size, size))
    image.info.clear()
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def page_assets(package: str, *names: str) -> dict[str, str]:
    """A template's `style` and `script`, with the hash by which the page allows that to run.

    The files lie in the `assets` of the `package`, or else in the report's.
    """

    def joined(suffix: str) -> str:
        folders = [resources.files(owner) / "assets" for owner in (package, "rankshift.report")]
        files = (
            next(folder / name for folder in folders if (folder / name).is_file())
            for name in names
            if name.endswith(suffix)
        )
        return "".join(file.read_text(encoding="utf-8") for file in files)

    digest = base64.b64encode(hashlib.sha256((script := joined(".js")).encode()).digest())
    return {"style": joined(".css"), "script": script, "script_hash": digest.decode()}


@cache
def _template() -> Template:
    templates = Environment(
        loader=PackageLoader("rankshift.report", "assets"),
        autoescape=True,
        finalize=lambda value: shorten_paths(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        kind=lambda block: "str" if isinstance(block, str) else type(block).__name__,
        cells=tables.cells,
        numeric_columns=tables.numeric_columns,
        page_fit=tables.page_fit,
        has_long_word=tables.has_long_word,
        svg=_svg,
        thumbnail=thumbnail,
        file_stem=file_stem,
        json=lambda state: json.dumps(dict(state)),
    )
    return templates.get_template("page.html.jinja")
