"""The caveats that only `monitor` has, and their sentences."""

from collections.abc import Sequence

from rankshift.analysis.facts import Caveat
from rankshift.errors import option
from rankshift.report.wording import Sentences
from rankshift.report.words import count, listing
from rankshift.tools.monitor.reference import ALL_SITES

# The kinds that weaken the answer. The others only inform.
WEAKNESSES = ("synthetic", "no_groups", "reference")


class Synthetic(Caveat, kind="synthetic"): ...


class Ungrouped(Caveat, kind="no_groups"):
    items: int
    of: int


class NearestSite(Caveat, kind="reference"):
    site: str
    sites: Sequence[str]


class SmallReference(Caveat, kind="reference"):
    groups: int


class OtherSizes(Caveat, kind="reference"):
    before: float
    after: float


class UnknownOrigin(Caveat, kind="origin"): ...


class Unwatched(Caveat, kind="input"):
    models: Sequence[str]


class Unscored(Caveat, kind="input"):
    items: int


class InReference(Caveat, kind="input"):
    items: int


class NoImages(Caveat, kind="input"):
    folder: str
    items: int
    of: int


class NoScores(Caveat, kind="answers"):
    periods: Sequence[str]


class MonitorSentences(Sentences):
    def say(self, fact: Caveat) -> str:
        group = self.nouns.group
        match fact:
            case Synthetic():
                return "The reference is from synthetic data."
            case Ungrouped(items, of):
                which = "No item has a" if items == of else f"{items:,} of {of:,} items have no"
                return (
                    f"{which} patient or video, so each counts as one. If they share any, false "
                    "alarms are far likelier than stated."
                )
            case NearestSite(site, sites):
                taken = "all together, as that" if site == ALL_SITES else f"{site}, as it"
                return (
                    f"Of the final model's test sets ({listing(sites)}), the reference is {taken} "
                    "is nearest to the first period. To name one, give "
                    f"{option('--reference-site')}."
                )
            case SmallReference(groups):
                return (
                    f"The reference has only {count(groups, group)}, so a change that was there "
                    "from the first period shows only if it is large."
                )
            case OtherSizes(before, after):
                return (
                    f"A {group} has {before:,.1f} items in the reference, and {after:,.1f} since. "
                    "That alone can raise the alarm."
                )
            case UnknownOrigin():
                return (
                    "Not every file says which model made it, as those of `predict` and `scan` "
                    "do. They are taken to be of the reference's model."
                )
            case Unwatched(models):
                return f"Only the reference has predictions of {listing(models)}."
            case Unscored(items):
                return f"Left out, as they have no predictions: {items:,} of the listed items."
            case InReference(items):
                return f"Counted in the reference alone: {items:,} of the predictions' items."
            case NoImages(folder, items, of):
                return (
                    f"{folder} has no readable image for {items:,} of {of:,} items. Colour, "
                    "brightness and sharpness rest on the others."
                )
            case NoScores(periods):
                return f"The labels of {listing(periods)} are too few, or too alike, for a score."
        return super().say(fact)
