"""What a scan found, in words for the terminal and the page, and what to do next."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from rankshift.config.scans import FRAMES
from rankshift.pipeline.commands.scan.deciding import Decider
from rankshift.pipeline.commands.scan.options import ScanOptions
from rankshift.pipeline.commands.scan.scoring import REASONS
from rankshift.pipeline.commands.scan.tables import PAGE, ScanTables
from rankshift.report.next_steps import NextStep
from rankshift.report.words import count, listing
from rankshift.tools.command_line import beside
from rankshift.tools.coverage.reading import BUILT_IN, load_stations
from rankshift.tools.monitor.reference import REFERENCE_FILE

LABELS = "labels.csv"  # as the page saves them


def answer(tables: ScanTables, decider: Decider, options: ScanOptions) -> Iterator[str]:
    """The main findings, a sentence or two each."""
    videos = tables.videos[tables.videos["error"] == ""]
    where = videos["video"].iloc[0] if len(videos) == 1 else count(len(videos), "video")
    scanned, examined, flagged = videos[["scanned", "examined", "flagged"]].sum()
    if not examined:
        yield f"No frame of {where} was examined."
    elif tables.events.empty:
        yield (
            f"The model flags nothing in the {count(examined, 'examined frame')} of {where}. That "
            "doesn't show that there is nothing to find."
        )
    else:
        found = tables.events["finding"].value_counts()
        yield (
            f"The model flags {count(len(tables.events), 'event')} in {where}: "
            f"{listing((f'{name} ({times:,})' for name, times in found.items()), 8)}. They span "
            f"{flagged:,} of the {count(examined, 'examined frame')} ({flagged / examined:.1%})."
        )
    if examined < scanned:
        reasons = [f"{n:,} {reason}" for reason in REASONS.values() if (n := videos[reason].sum())]
        yield (
            f"Not examined: {scanned - examined:,} of {count(scanned, 'frame')} "
            f"({listing(reasons)}). They have no scores, and don't count as normal."
        )
    if len(unread := tables.videos.loc[tables.videos["error"] != "", "video"]):
        yield f"Not examined at all, being unreadable: {listing(unread)}."
    if options.every > 1:
        yield f"Only one frame in {options.every:,} was scanned, so a shorter lesion may be missed."
    if decider.rule.bridged(options.every) < options.every - 1:
        yield "--event-gap is less than the gap between them, so each call is an event of its own."
    if negative := decider.rule.negative:
        yield f"The background is {listing(negative, 8)}. {decider.rule.describe()}"
    else:
        yield f"Every class forms events; --negative names a background. {decider.rule.describe()}"
    if decider.model.rule:
        yield decider.model.rule.describe()


def next_steps(tables: ScanTables, decider: Decider, options: ScanOptions) -> Iterator[NextStep]:
    out, frames = options.out, options.out / FRAMES

    def step(kind: str, text: str, *words: object) -> NextStep:
        command = ["rankshift", kind, *words, "--out", beside(out, kind)]
        return NextStep(kind, "", "", text, shlex.join(map(str, command)))

    stations = load_stations(BUILT_IN, ())
    if set(stations.classes) <= set(map(stations.translate, decider.classes)):
        yield step("coverage", "See which stations each video missed.", frames)
    if len(tables.events):
        text = f"Open {out / PAGE}, accept or reject each event, and save {LABELS} beside it."
        yield NextStep("review", "", "", text, "")
        yield step(
            "compare",
            "Score the model by your review, which shows false alarms but not misses.",
            *("--target", "reviewed", out / LABELS, out),
        )
        text = "Adapt it to your review, to withdraw weak calls."
        findings = ["--findings"] * decider.of_findings
        yield step("adapt", text, frames, "--answers", out / LABELS, *findings)
    has_reference = Path(options.model, REFERENCE_FILE).is_file()
    yield step(
        "monitor",
        "Watch for change. dates.csv gives each video's date.",
        *(frames, "--reference", options.model if has_reference else "EARLIER_SCAN"),
        *("--items", "dates.csv", "--date", "date"),
    )
