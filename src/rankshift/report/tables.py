"""A table's cells as text, for the page, LaTeX, Markdown and CSV alike."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real

import numpy as np
import pandas as pd

from rankshift.files import shorten_paths
from rankshift.report.blocks import UNRELIABLE, ReportTable, SortableCell

EMPTY = "–"
LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # would extend a preceding \\
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "−": "$-$",
        UNRELIABLE: r"$^\dagger$",
        "±": r"$\pm$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)
# In widths of the table's font size. A sheet of A4 holds as many.
PAGE_WIDTH = 70.0
LATEX_WIDTH = 44.0  # of the class `article`
LATEX_LINE = 9.0  # beyond which a cell may wrap
LATEX_FONT = 0.86  # Computer Modern's width beside DejaVu's
CELL_PADDING = 1.2
LONG_WORD = 22  # characters, beyond which a word may be broken anywhere
INTERVAL_SIZE = 0.88  # of the font


def cells(frame: pd.DataFrame, digits: int) -> list[list[SortableCell]]:
    """The frame's rows as cells, numbers rounded to `digits`. Text has the sort value NaN."""
    return [[_cell(value, digits) for value in row] for row in frame.to_numpy(object).tolist()]


def numeric_columns(rows: list[list[SortableCell]], count: int) -> list[bool]:
    return [any(not math.isnan(row[column].value) for row in rows) for column in range(count)]


def _cell(value: object, digits: int) -> SortableCell:
    if isinstance(value, SortableCell):
        return value
    if isinstance(value, str):
        return SortableCell(shorten_paths(str(value)), math.nan)
    if isinstance(value, bool | np.bool_):
        return SortableCell("yes" if value else "no", math.nan)
    if value is None or pd.isna(value) is True:
        return SortableCell(EMPTY, math.nan)
    if isinstance(value, Integral):
        return SortableCell(f"{int(value):,}", int(value))
    if isinstance(value, Real):
        return SortableCell(f"{float(value):z.{digits}f}", float(value))
    return SortableCell(shorten_paths(str(value)), math.nan)


def latex_text(raw: str) -> str:
    return re.sub("-(?=-)", "-{}", " ".join(shorten_paths(raw).split())).translate(LATEX)


def markdown_text(raw: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", " ".join(shorten_paths(raw).split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def to_text_frame(table: ReportTable) -> pd.DataFrame:
    """The table for a spreadsheet: plain numbers stay numbers, and other cells are as shown."""

    def plain(value: object, cell: SortableCell) -> object:
        if isinstance(value, Real) and math.isfinite(cell.value):
            return value if isinstance(value, Integral) else round(cell.value, table.digits)
        return "" if cell.text == EMPTY else cell.text

    rows = zip(table.frame.itertuples(index=False), cells(table.frame, table.digits), strict=True)
    values = [list(map(plain, *row)) for row in rows]
    return pd.DataFrame(values, columns=table.frame.columns, dtype=object)


def _latex_line(row: Sequence[SortableCell]) -> str:
    texts = (rf"\textbf{{{latex_text(c.text)}}}" if c.bold else latex_text(c.text) for c in row)
    return " & ".join(texts) + r" \\"


def to_latex(table: ReportTable) -> str:
    if table.is_long:
        return _long_latex(table)
    text, line = latex_text, _latex_line
    header, rows, numeric = _layout(table)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{text(table.caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\begin{tabular}{" + "".join("r" if right else "l" for right in numeric) + "}",
        r"\toprule",
        line(header),
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _long_latex(table: ReportTable) -> str:
    """Columns that don't fit follow in further parts, each of which repeats the first column."""
    header, rows, numeric = _layout(table)
    widths = [_wrapped_width(title, [row[n] for row in rows]) for n, title in enumerate(header)]
    parts = [[0]]
    for column in range(1, len(header)):
        if len(parts[-1]) > 1 and sum(widths[n] for n in (*parts[-1], column)) > LATEX_WIDTH:
            parts.append([0])
        parts[-1].append(column)
    lines = [
        r"% Needs \usepackage{array,booktabs,longtable}",
        r"{\footnotesize\setlength{\tabcolsep}{4pt}\setlength{\LTcapwidth}{\linewidth}",
    ]
    for part in parts:
        total = sum(widths[n] for n in part)
        columns = "".join(
            rf">{{\ragged{'left' if numeric[n] else 'right'}\arraybackslash}}"
            rf"p{{\dimexpr {widths[n] / total - 0.0005:.3f}\linewidth-2\tabcolsep\relax}}"
            for n in part
        )
        head, *body = (_latex_line([row[n] for n in part]) for row in (header, *rows))
        is_first = part is parts[0]
        lines += [
            r"\addtocounter{table}{-1}" * (not is_first) + rf"\begin{{longtable}}{{{columns}}}",
            rf"\caption{{{latex_text(table.caption)}}} \\"
            if is_first
            else r"\caption[]{Continued.} \\",
            *(r"\toprule", head, r"\midrule", r"\endfirsthead"),
            *(r"\toprule", head, r"\midrule", r"\endhead"),
            *(line.replace("/", r"/\allowbreak{}") for line in body),
            r"\bottomrule",
            r"\end{longtable}",
        ]
    return "\n".join(lines) + "}\n"


def _wrapped_width(title: SortableCell, column: Sequence[SortableCell]) -> float:
    """Room for its longest word, and for a short cell on one line."""
    texts = {cell.text for cell in column}
    words = {word for text in (title.text, *texts) for word in text.replace("/", "/ ").split()}
    on_one_line = min(max(map(_em_width, texts), default=0), LATEX_LINE)
    return CELL_PADDING + LATEX_FONT * max([on_one_line, *map(_em_width, words)])


def to_markdown(table: ReportTable) -> str:
    text = markdown_text

    def line(row: list[SortableCell]) -> str:
        texts = (f"**{text(cell.text)}**" if cell.bold else text(cell.text) for cell in row)
        return "| " + " | ".join(texts) + " |"

    header, rows, numeric = _layout(table)
    rule = "| " + " | ".join("---:" if right else "---" for right in numeric) + " |"
    caption = [text(table.caption), ""] if table.caption else []
    return "\n".join([*caption, line(header), rule, *map(line, rows)]) + "\n"


def to_lines(table: ReportTable) -> list[str]:
    """For a terminal: aligned columns, then the caption."""
    header, rows, _ = _layout(table)
    texts = [[" ".join(cell.text.split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in texts]
    return [*lines, f"  {full_caption(table)}"]


def full_caption(table: ReportTable) -> str:
    values = table.frame.to_numpy().ravel()
    if any(isinstance(c, SortableCell) and c.text.endswith(UNRELIABLE) for c in values):
        return f"{table.caption} {UNRELIABLE} marks an unreliable interval.".lstrip()
    return table.caption


def _layout(table: ReportTable) -> tuple[list[SortableCell], list[list[SortableCell]], list[bool]]:
    header = [SortableCell(title, math.nan) for title in table.titles]
    rows = cells(table.frame, table.digits)
    return header, rows, numeric_columns(rows, len(header))


@dataclass(frozen=True)
class PageFit:
    """How a table fits the page."""

    names: int  # the leading columns of text, which stay in view while the others scroll
    width: float  # the least, in widths of its font size
    printed: list[list[int]]  # the columns of each part on paper, where nothing scrolls


def page_fit(
    header: Sequence[str], rows: Sequence[Sequence[SortableCell]], numeric: Sequence[bool]
) -> PageFit:
    """All printed parts repeat the text columns that the table starts with."""
    widths = [
        CELL_PADDING
        + max(
            [_longest_word(f"{title}↕") * 1.15, *(_narrowest(row[n], numeric[n]) for row in rows)]
        )
        for n, title in enumerate(header)
    ]
    keys = list(range(min(next((n for n, is_number in enumerate(numeric) if is_number), 1), 3)))
    room = PAGE_WIDTH - sum(widths[n] for n in keys)
    parts: list[list[int]] = [[]]
    for column in range(len(keys), len(header)):
        if parts[-1] and sum(widths[n] for n in (*parts[-1], column)) > room:
            parts.append([])
        parts[-1].append(column)
    return PageFit(min(len(keys), 2), sum(widths), [[*keys, *part] for part in parts])


def has_long_word(text: str) -> bool:
    return any(len(word) > LONG_WORD for word in text.split())


def _narrowest(cell: SortableCell, is_number: bool) -> float:
    """A number's interval may move below it, but never breaks."""
    value, bracket, interval = cell.text.partition(" (")
    width = _longest_word(cell.text)
    if is_number and bracket:
        width = max(_longest_word(value), INTERVAL_SIZE * _em_width(f"({interval}"))
    return width * (1.15 if cell.bold else 1)


@lru_cache(maxsize=4096)
def _longest_word(text: str) -> float:
    return max((_em_width(word[:LONG_WORD]) for word in text.split()), default=0)


def _em_width(text: str) -> float:
    """As in DejaVu Sans, which is wider than the other usual fonts."""
    return sum(
        0.38
        if c in " .,()-:;'iljtfr"
        else 0.64
        if c.isascii() and c not in "mw%" and not c.isupper()
        else 0.9
        for c in text
    )
