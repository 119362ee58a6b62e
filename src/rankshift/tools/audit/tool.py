"""`audit`: what splits share, found before anything is trained on them."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from rankshift.errors import StageError, option
from rankshift.report.page import write_page
from rankshift.tools.audit.audit import NO_IMAGE_FILE, find_leaks
from rankshift.tools.audit.options import AuditOptions
from rankshift.tools.audit.reading import read_splits
from rankshift.tools.audit.result import Audit
from rankshift.tools.audit.sections import leaks_section, no_leak
from rankshift.tools.skeleton import Outcome, Tool


@dataclass(frozen=True, kw_only=True, eq=False)
class SplitAudit(Audit, Outcome):
    paths: Mapping[str, Mapping[str, str]] = field(repr=False)  # by split and item; "" for none
    shows_pictures: bool

    def answer(self) -> Sequence[str]:
        return self.warnings or [no_leak(self)]

    def further_warnings(self) -> Sequence[str]:
        # Reading has said these, with the fix.
        said = {f"Every item of {name}: {NO_IMAGE_FILE}." for name in self.paths}
        return [text for text in (*self.unchecked, *self.inner_conflicts()) if text not in said]

    def save_report(self, folder: Path, figures: bool) -> None:
        section = leaks_section(self, self._locate if self.shows_pictures else None)
        write_page(folder, "Leak audit", [section], ", ".join(self.paths), figures=figures)

    def _locate(self, split: str, item: str) -> Path | None:
        return Path(path) if (path := self.paths[split][item]) else None

    def check(self, options: AuditOptions) -> None:
        if options.fail_on_leak and len(self.affected):
            listed = options.out / "leaked_items.csv" if options.out else "the table `affected`"
            raise StageError(
                f"the splits leak, and {option('--fail-on-leak')} is set\n"
                f"  Remove the items in {listed}, or split by patient or video."
            )


def _audit(options: AuditOptions) -> SplitAudit:
    """Finds patients, videos and pictures that splits share.

        found = rankshift.audit({"train": "train.csv", "test": "test_images"}, group="patient")
        found.leaks, found.affected, found.warnings

    Raises InputError with every fault found in any split.
    """
    with tempfile.TemporaryDirectory() as scratch:
        cache = options.cache or (options.out or Path(scratch)) / ".cache"
        splits = read_splits(options, cache)
        found = find_leaks(list(combinations(splits, 2)), cache, options.distance)
    hint = None if options.group_within else option("--group-within", "COLUMN")
    paths = {split.name: dict(split.items[["item", "path"]].to_numpy()) for split in splits}
    found = replace(found, group_within_option=hint)
    return SplitAudit(**vars(found), paths=paths, shows_pictures=not options.no_pictures)


TOOL = Tool(AuditOptions, SplitAudit, _audit)
audit = TOOL.function()
