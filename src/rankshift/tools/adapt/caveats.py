"""The caveats that only adapting has, and their sentences."""

from collections.abc import Sequence

from rankshift.analysis.facts import Caveat
from rankshift.errors import option
from rankshift.report.words import count, listing
from rankshift.tools.choose.caveats import ChoiceSentences


class NoPatients(Caveat, kind="no_groups"):
    answers: int  # that lack a patient; 0 for all
    by_images: bool = False


class TakenAsRandom(Caveat, kind="input"): ...


class UnlikeTheSite(Caveat, kind="not_random"):
    label: str
    among_answers: float
    at_site: float


class NoExample(Caveat, kind="unseen_classes"):
    labels: Sequence[str]


class NotAdapted(Caveat, kind="unseen_classes"):
    findings: Sequence[str]


class FewConfirmed(Caveat, kind="few_answers"):
    findings: Sequence[str]
    events: int
    groups: int


class ThinAnswers(Caveat, kind="few_answers"):
    answers: int
    groups: int  # that they come from; 0 if none is named


class MeanOfRuns(Caveat, kind="input"):
    models: Sequence[str]


class AdaptSentences(ChoiceSentences):
    def say(self, fact: Caveat) -> str:
        nouns = self.nouns
        match fact:
            case NoPatients(answers, by_images):
                whom = f" for {count(answers, 'answer')}" if answers else ""
                kept = "Near-duplicate images were kept together, but other" if by_images else ""
                frames = f"{kept} frames" if kept else "Frames"
                return (
                    f"The figures are optimistic if frames share patients, as none is named{whom}. "
                    f"{frames} of one patient may have served both to adapt and to score."
                )
            case TakenAsRandom():
                return (
                    "The answers are taken for a random sample. If `choose` asked for them, give "
                    f"its folder as {option('--request')}."
                )
            case UnlikeTheSite(label, among_answers, at_site):
                return (
                    f"The answers don't look like a random sample: the models call "
                    f"{among_answers:.0%} of them {label}, and {at_site:.0%} of all frames. The "
                    "scores may be far off. If `choose` asked for them, give its folder as "
                    f"{option('--request')}."
                )
            case NoExample(labels):
                return (
                    f"The answers have no example of {listing(labels, 8)}, so there the decisions "
                    "and the scores take the models' word."
                )
            case NotAdapted(findings):
                return (
                    f"Too few labelled {nouns.groups} have {listing(findings, 8)}, or too few "
                    "lack it, to adapt by. There the plain model's scores stay as they are."
                )
            case FewConfirmed(findings, events, groups):
                return (
                    f"The calls of {listing(findings, 8)} stay as they are: it takes {events} "
                    f"confirmed events from {groups} videos to raise a threshold."
                )
            case ThinAnswers(answers, groups):
                origin = f" from {count(groups, nouns.group)}" if groups else ""
                return (
                    f"The intervals are unreliable: the {count(answers, 'answer')}{origin} are too "
                    f"few, or a class lies in too few {nouns.groups if groups else 'frames'}."
                )
            case MeanOfRuns(models):
                return f"The folds and seeds of {listing(models)} are averaged, so each must run."
        return super().say(fact)
