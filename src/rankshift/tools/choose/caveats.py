"""The caveats that only a choice has, and their sentences."""

from collections.abc import Sequence

from rankshift.analysis.facts import Caveat, Reason
from rankshift.report.wording import Sentences, note_text, stand_in_text
from rankshift.report.words import count, listing, metric_name
from rankshift.tools.choose.answers import TO_LABEL
from rankshift.tools.choose.labelling_page import PAGE
from rankshift.tools.choose.vote import MIN_FAMILIES


class FewModels(Caveat, kind="few_models"):
    distinct: int


class SharedVote(Caveat, kind="voters"):
    models: Sequence[str]


class Ensembles(Caveat, kind="ensembles"):
    models: Sequence[str]


class Changed(Caveat, kind="changed"):
    models: Sequence[str]


class FewLeft(Caveat, kind="input"):
    items: int


class NoImages(Caveat, kind="input"):
    items: int


class UnusedAnswers(Caveat, kind="unused"):
    file: str


class Unanswered(Caveat, kind="unanswered"):
    asked: int
    blank: int
    unsure: int = 0


class FewAnswers(Caveat, kind="unanswered"):
    needed: int


class OtherFindings(Caveat, kind="input"):
    answers: int


class UnseenClasses(Caveat, kind="unseen_classes"):
    metric: str
    labels: Sequence[str] | None  # None: so many that there is no score


class UnseenFindings(Caveat, kind="unseen_classes"):
    findings: Sequence[str]


class ThinFindings(Caveat, kind="thin_findings"):
    findings: Sequence[str]
    groups: int


class UnscoredMarks(Caveat, kind="unanswered"):
    marks: int


class UnsharedFindings(Caveat, kind="input"):
    findings: Sequence[str]


class OnlyFlagged(Caveat, kind="not_random"):
    events: int
    unused: int


class Ungrouped(Caveat, kind="no_groups"): ...


class LeaksScored(Caveat, kind="leak"):
    leaked: int
    items: int
    leader_without: str | None


class LeaksLeftOut(Caveat, kind="input"):
    leaked: int


class StandIn(Caveat, kind="stand_in"):
    asked: str
    used: str
    reason: Reason


class ChoiceSentences(Sentences):
    def say(self, fact: Caveat) -> str:
        match fact:
            case FewModels(distinct):
                return (
                    f"There is no ranking without labels: it takes {MIN_FAMILIES} distinct models, "
                    f"and there {'is only one' if distinct == 1 else 'are only two'}. Seeds, "
                    "folds, near copies and ensembles don't count, and where two models disagree, "
                    "nothing tells which is right."
                )
            case SharedVote(models):
                return f"{listing(models)} decide nearly alike, so they share one vote."
            case Ensembles(models):
                return (
                    "Ensembles have no vote, but agreement flatters them, as they are made of the "
                    f"voters: {listing(models)}."
                )
            case Changed(models):
                return (
                    f"The predictions of {listing(models)} have changed since labels were asked "
                    "for. A model that was trained or tuned on the answers would score too high."
                )
            case FewLeft(items):
                return f"Only {count(items, 'item')} remained to be asked for."
            case NoImages(items):
                text = f"{PAGE} leaves out {count(items, 'item')} without a readable image."
                return f"{text} Label those in {TO_LABEL}."
            case UnusedAnswers(file):
                text = f"{file} holds answers that are not used."
                return f"{text} Add it to `answers`, or move it away."
            case Unanswered(asked, blank) if blank == asked:
                return f"None of the {count(asked, 'item')} asked for has an answer yet."
            case Unanswered(asked, blank, unsure):
                numbers = {"unanswered": blank, '"can\'t tell"': unsure}
                kinds = listing(f"{number:,} {kind}" for kind, number in numbers.items() if number)
                return (
                    f"Of the {count(asked, 'item')} asked for, {blank + unsure:,} have no label "
                    f"({kinds}). That may bias the result, if they differ from the others, as "
                    "hard ones do."
                )
            case FewAnswers(needed):
                return f"It takes {needed} usable answers to give a score."
            case OtherFindings(number):
                text = f"{count(number, 'answer')} lie outside the classes."
                return f"{text} Such items aren't scored."
            case UnseenClasses(metric, labels):
                if labels is None:
                    return f"The answers have too few classes to give {metric_name(metric)}."
                return (
                    f"The answers have no example of {listing(labels, 8)}, so there "
                    f"{metric_name(metric)} takes the models' word. The intervals also cover the "
                    "case that this site has none."
                )
            case UnseenFindings(findings):
                return (
                    f"The scores leave out {listing(findings, 8)}: a finding needs answers with it "
                    "and without it."
                )
            case ThinFindings(findings, groups):
                return (
                    f"The answers show {listing(findings, 8)} in fewer than about {groups} "
                    f"{self.nouns.groups}, or in nearly all. Such a finding's score is unreliable, "
                    "and so is a mean that has it."
                )
            case UnscoredMarks(marks):
                return (
                    f"The answers leave {count(marks, 'mark')} of a finding unscored. That may "
                    "bias the result, if those are the hard ones."
                )
            case UnsharedFindings(findings):
                return f"Left out, as not every model has them: {listing(findings, 12)}."
            case OnlyFlagged(events, unused):
                others = f" Not counted, being unsure or of other findings: {unused:,} more."
                return (
                    f"The {count(events, 'reviewed event')} were all flagged, so they are no "
                    "random sample: what the model missed is not among them. No score, verdict or "
                    f"requirement rests on them.{others * bool(unused)}"
                )
            case Ungrouped():
                return "No patients or videos are named, so the intervals may be too narrow."
            case LeaksScored(leaked, items, leader):
                rest = f"{leader} leads" if leader else "too little is left to choose"
                text = f"{leaked:,} of the {items:,} frames leak from the training data"
                return f"{text}, and are scored. Without them, {rest}."
            case LeaksLeftOut(leaked):
                return f"Left out, as they leak from the training data: {leaked:,} of the frames."
            case StandIn(asked, used, reason):
                return stand_in_text(asked, used, note_text(reason, self.nouns))
        return super().say(fact)
