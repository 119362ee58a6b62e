"""What the chosen model is bad at, however it compares with the others."""

from collections.abc import Iterator

import pandas as pd

from rankshift.analysis.results import TIE
from rankshift.analysis.tasks.findings.views import RARE
from rankshift.analysis.views import COMMON
from rankshift.report.guessing import near_guessing
from rankshift.report.view import ReportView
from rankshift.report.words import MAX_SITES, class_name, count, gap, listing, metric_name, plural

MOSTLY_MISSED = 0.5  # a class with a lower sensitivity
LARGE_DROP = 0.1  # from a model's score at home
MAX_CLASSES = 6  # that a sentence names


def shortcomings(view: ReportView, model: str) -> Iterator[str]:
    """A paragraph for each of the first sites that have any."""
    paragraphs = []
    for target in view.scores:
        sentences = list(_weak_score(view, target, model))
        sentences += _missed(view, target, model, "There" if sentences else f"At {target}")
        paragraphs.append(" ".join([*sentences, *_thin(view, target, model)]))
    yield from list(filter(None, paragraphs))[:MAX_SITES]


def missed_classes(view: ReportView, target: str, model: str) -> pd.DataFrame:
    """The rows of `Results.classes` that the model mostly misses, the most missed items first."""
    rows = _classes(view, target)
    rows = rows[(rows["model"] == model) & (rows["sensitivity"] < MOSTLY_MISSED)]
    found = rows["items"] * rows["sensitivity"]
    rows = rows.assign(found=found, missed=rows["items"] - found)
    return rows.sort_values("missed", ascending=False, kind="stable")


def drop_from_home(view: ReportView, target: str, model: str) -> float:
    """How far the model's score on the target lies below that at home, if that is far; else 0."""
    home, here = (view.scores[name]["value"] for name in (next(iter(view.scores)), target))
    drop = home.get(model, float("nan")) - here.get(model, float("nan"))
    return drop if drop > LARGE_DROP else 0


def thin_classes(view: ReportView, target: str) -> list[str]:
    """Those that the verdicts on the target leave out."""
    return next((n.split(TIE) for n in view.rows("standings", target=target)["without"] if n), [])


def _classes(view: ReportView, target: str) -> pd.DataFrame:
    """With all of the target's classes, if the view has only shared ones."""
    whole = view.rows("classes", target=target, space=view.base.removesuffix(COMMON))
    return whole if len(whole) else view.rows("classes", target=target, space=view.base)


def _weak_score(view: ReportView, target: str, model: str) -> Iterator[str]:
    if figures := near_guessing(view, target, model):
        yield f"At {target}, {model} is near guessing: it {figures}."
    elif drop_from_home(view, target, model) and len(view.models) > 1:
        home, best = next(iter(view.scores)), view.eligible(target)["value"].max()
        if view.scores[home]["value"][model] - best > LARGE_DROP:
            yield (
                f"At {target}, every model is far below what {model} scores at {home}: the best "
                f"{metric_name(view.metric)} there is {best:z.3f}."
            )


def _missed(view: ReportView, target: str, model: str, where: str) -> Iterator[str]:
    if view.is_yes_no or (rows := missed_classes(view, target, model)).empty:
        return
    about = "about " * view.has_cells  # a mean over folds and seeds
    findings = (
        f"{class_name(label)} (finds {about}{found:,.0f} of {items:,})"
        for label, found, items in zip(rows["label"], rows["found"], rows["items"], strict=True)
    )
    point = ", by its top class," * bool(len(view.results.question))
    point = f", {view.operating_point}," if view.has_findings else point
    yield f"{where}, {model}{point} mostly misses {listing(findings, MAX_CLASSES)}."
    best = _classes(view, target).groupby("label")["sensitivity"].max()
    by_all = [class_name(label) for label in rows["label"] if best[label] < MOSTLY_MISSED]
    if by_all and len(view.models) > 1:
        yield f"Every model mostly misses {listing(by_all, MAX_CLASSES)}."


def _thin(view: ReportView, target: str, model: str) -> Iterator[str]:
    if not (classes := thin_classes(view, target)) or len(view.models) == 1:
        return
    groups = view.rows("class_counts", target=target).set_index("label")["groups"]
    sized = (f"{class_name(n)} ({count(groups[n], view.unit(target))})" for n in classes)
    per_fold = " in each fold" * bool(view.rows("targets", target=target)["parts"].iloc[0] > 1)
    units = plural(view.unit(target))
    needs = f"a class needs at least three {units}"
    if view.has_findings:
        needs = f"a finding needs at least {RARE} {units} with it and {RARE} without"
    yield (
        f"The verdict at {target} leaves out {listing(sized, MAX_CLASSES)}: {needs}{per_fold} to "
        "be judged."
    )
    behind = view.rows("standings", target=target, model=model)["behind"]
    if model in view.winners(target) and (behind > 0).any():
        yield (
            f"The lead of {model} there rests on what is left out: on the other "
            f"{plural(view.class_noun)}, it is {gap(behind.iloc[0])} behind the best."
        )
