"""An answer's blocks as lines of plain text."""

from collections.abc import Iterable

from rankshift.report import tables
from rankshift.report.blocks import Block, Bullets, Finding, Folded, ReportTable, Steps


def to_lines(blocks: Iterable[Block]) -> list[str]:
    """What the page folds away is left out."""
    lines: list[str] = []
    for block in blocks:
        match block:
            case Finding():
                lines.append(block.bold + block.rest)
            case ReportTable():
                lines += ["", *tables.to_lines(block), ""]
            case Bullets():
                lines += ["", f"{block.title}:", *(f"- {item}" for item in block.items)]
            case Steps():
                lines += ["", f"{block.title}:"]
                for number, (text, command) in enumerate(block.items, 1):
                    lines += [f"{number}. {text}", *[f"   {command}"] * bool(command)]
                lines += filter(None, [block.note])
            case Folded():
                pass
            case _:
                lines.append(str(block))
    return [line for line, before in zip(lines, ["", *lines], strict=False) if line or before]
