"""The yes-or-no question in words: what is asked, at which threshold, and whether that travels."""

from collections import defaultdict
from collections.abc import Iterator

from rankshift.analysis.results import Results
from rankshift.analysis.tasks.yes_no.views import PER_GROUP, PER_ITEM
from rankshift.report.view import ReportView
from rankshift.report.words import MAX_SITES, class_name, count, listing


def yes_no_views(view: ReportView) -> list[ReportView]:
    """Per item, then per group. Empty if no question is asked."""
    if view.results.question.empty:
        return []
    spaces = (space for space in (PER_ITEM, PER_GROUP) if space in view.results.spaces)
    return [view.at(space, "auroc") for space in spaces]


def question(results: Results) -> str:
    """Such as "Polyp and Ulcer against Normal", or "all other classes against Normal"."""
    table = results.question
    names = table["label"].map(class_name)
    sides = [list(names[table["positive"] == side]) for side in (True, False)]
    longer = int(len(sides[1]) >= len(sides[0]))
    return " against ".join(
        "all other classes" if index == longer and len(labels) > 3 else listing(labels, 99)
        for index, labels in enumerate(sides)
    )


def clinical_findings(view: ReportView) -> Iterator[str]:
    """The recommended model's sensitivity and specificity, and who misses the promise."""
    model = view.recommended
    for asked in yes_no_views(view):
        if model and (reached := list(_reached(asked, model))):
            pooling = view.results.options.per_group
            opening = f"Once per {view.nouns.group}, by the {pooling} of its scores"
            if asked.space == PER_ITEM:
                opening = f"For {question(view.results)}, {asked.operating_point}"
            yield f"{opening}, {model} has {'; '.join(reached[:MAX_SITES])}."
        yield from shortfalls(asked, model)


def _reached(view: ReportView, model: str) -> Iterator[str]:
    for target in view.target_order:
        scores = view.rows("scores", metric=None, model=model, target=target).itertuples()
        if rows := [row for row in scores if row.metric in ("sensitivity", "specificity")]:
            figures = " and ".join(f"{row.metric} {row.value:.3f}" for row in rows)
            mark = " (optimistic)" * any(row.optimistic is True for row in rows)
            yield f"{figures} at {target}{mark}"


def shortfalls(view: ReportView, chosen: str | None) -> Iterator[str]:
    rows = view.rows("promises", metric=None)
    if rows.empty:
        return
    promise = f"the promised {rows['metric'].iloc[0]}{view.within}"
    short = rows[rows["falls_short"].astype(bool)]
    if short.empty and not rows["optimistic"].all():
        yield f"No model is shown to fall short of {promise} at any site."
    targets_of = defaultdict(list)
    for target, missed in short.groupby("target", sort=False):
        scored, models = (rows["target"] == target).sum(), list(missed["model"])
        who = f"{listing(models)} {'falls' if len(models) == 1 else 'fall'}"
        if len(models) > 3:
            among = f", {chosen} among them," if chosen in models else ""
            who = f"{len(models)} of the {count(scored, 'model')}{among} fall"
        targets_of[who].append(str(target))
    for who, targets in list(targets_of.items())[:MAX_SITES]:
        yield f"At {listing(targets)}, {who} clearly short of {promise}."
