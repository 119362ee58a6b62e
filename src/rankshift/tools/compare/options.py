"""What `compare` takes."""

from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import Annotated, Any

from pydantic import SkipValidation

from rankshift.config.analysis import Options
from rankshift.config.events import DEFAULT_METRIC
from rankshift.config.scans import first_columns, is_of_findings, scans_in
from rankshift.errors import option, suggest
from rankshift.inputs.videos.settings import VideoSettings, is_of_videos
from rankshift.options import Flag, GivenPredictions, TableSource, option_model
from rankshift.tools.options import GateOptions, OutputOptions


@option_model
class CompareOptions(VideoSettings, Options, GateOptions, OutputOptions):
    """Rank models from their predictions, and say how sure the ranking is.

    \b
    Example:
      rankshift compare --target home home.csv predictions/home \\
        --target away away.csv predictions/away --group patient --out comparison
    """

    targets: Annotated[
        Mapping[str, tuple[TableSource, GivenPredictions]],
        SkipValidation,
        Flag(
            "A table of true labels, and a prediction file, or a folder of files or of folders.",
            "NAME TRUTH PREDICTIONS",
            "--target",
            many=True,
            reads=True,
        ),
    ] = field(kw_only=False)

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        if not _asks_for_videos(given):
            return super().defaults(given)
        scans = (scan for _, predictions in _pairs(given) for scan in scans_in(predictions))
        of_scans = {"findings": True} if any(map(is_of_findings, scans)) else {}
        return super().defaults(given) | of_scans | {"metric": DEFAULT_METRIC}

    @property
    def has_videos(self) -> bool:
        return _asks_for_videos(vars(self))

    def faults(self) -> Iterator[str]:
        given = self.targets.items() if isinstance(self.targets, Mapping) else ()
        names = [n for n, pair in given if isinstance(pair, tuple | list) and len(pair) == 2]
        if not names or len(names) < len(given) or not all(str(name).strip() for name in names):
            yield "a target is missing or incomplete\n  Give each a name, truth and predictions."
        yield from super().faults()
        if self.draws and self.interval is None:
            yield (
                f"{option('--draws')} serves a published interval\n"
                f"  Add {option('--interval', 'gastrohun')}."
            )
        for flag, named in {
            "--final": self.final,
            "--held-out": [] if self.held_out is None else [self.held_out],
            "--dataset": self.datasets,
            "--draws": self.draws,
            "--images": self.images,
            "--readers": self.readers,
        }.items():
            for name in (name for name in named if name not in names):
                yield f"{option(flag)}: unknown target '{name}'\n  {suggest(name, names)}"


def _pairs(given: Mapping[str, Any]) -> list[Any]:
    targets = given["targets"].values() if isinstance(given.get("targets"), Mapping) else ()
    return [pair for pair in targets if isinstance(pair, tuple | list) and len(pair) == 2]


def _asks_for_videos(given: Mapping[str, Any]) -> bool:
    """Without a flag, a scan does so, unless its truth only names items."""
    flags = ("frame_column", "event_gap", "stages", "frame_rate")
    return any(given.get(flag) not in (None, (), []) for flag in flags) or any(
        is_of_videos(truth) or (names_videos(truth) and scans_in(predictions))
        for truth, predictions in _pairs(given)
    )


def names_videos(truth: object) -> bool:
    names = " ".join(first_columns(truth)).casefold()
    return "video" in names and ("frame" in names or "start" in names)
