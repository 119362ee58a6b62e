"""What the results call for next. A study or a tool adds how to do it, with a command."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rankshift.analysis.acceptance import by_model
from rankshift.analysis.facts import Reason
from rankshift.analysis.results import Results
from rankshift.analysis.suspects import PERFECT
from rankshift.analysis.tasks.findings.views import RARE
from rankshift.analysis.thin_classes import THIN
from rankshift.analysis.views import FEW
from rankshift.report.guessing import hopeless_sites, near_guessing
from rankshift.report.next_steps import NextStep
from rankshift.report.renaming import titles
from rankshift.report.shortcomings import drop_from_home, missed_classes, thin_classes
from rankshift.report.view import ReportView, leading_view
from rankshift.report.words import class_name, count, listing, plural, rounded

# What to do, each with its `kind` in the table of next steps.
KINDS = {
    "leak": "check",  # that a model was not trained on a target
    "check": "check",  # a model's predictions
    "adapt": "adapt",
    "patients": "patients",
    "label": "label",  # more of a labelled target
    "ask": "label",  # at an unlabelled target, for a `number` of labels
    "answer": "label",  # the frames that were asked for
    "collect": "label",  # more patients of an unlabelled target
    "seeds": "seeds",
    "site": "site",
    "finalize": "finalize",
    "monitor": "monitor",
}


@dataclass(frozen=True)
class Need:
    kind: str  # a key of KINDS
    text: str  # what to do, and why
    target: str = ""
    model: str = ""
    number: int = 0
    metric: str = ""


# To a sentence on how to do it and a command, or None where that can't be done.
HowTo = Callable[[Need], tuple[str, str] | None]


def steps_for(needs: Iterable[Need], how_to: HowTo) -> list[NextStep]:
    return [
        NextStep(KINDS[need.kind], need.target, need.model, f"{need.text} {how[0]}".strip(), how[1])
        for need in needs
        if (how := how_to(need))
    ]


def monitor_need(model: str, target: str = "") -> Need:
    return Need("monitor", f"Once {model} is in use, watch it for changes.", target, model)


def monitor_call(reference: object) -> str:
    """With capitals for what doesn't exist yet."""
    flags = "--items TABLE --date COLUMN --group COLUMN --out monitoring"
    return f"rankshift monitor NEW_PREDICTIONS --reference {shlex.quote(str(reference))} {flags}"


def how_to_monitor(predictions: object) -> tuple[str, str]:
    """With these `predictions` as the reference. No command can run before there are new ones."""
    is_file = isinstance(predictions, Path | str)
    may_show = is_file and not Path(str(predictions)).is_absolute()  # as a page has this text
    how = f"`{monitor_call(predictions if may_show else 'THESE_PREDICTIONS')}` does that."
    return (f"{how} For its options:", "rankshift monitor --help") if is_file else (how, "")


def needs_of(results: Results) -> list[Need]:
    """The most urgent first."""
    view = leading_view(results).deciding
    models = {title: name for name, title in titles(results.models, "model").items()}
    return [
        replace(need, target=view.names.get(need.target, ""), model=models.get(need.model, ""))
        for need in _needs(view)
    ]


def _needs(view: ReportView) -> Iterator[Need]:
    """With titles for names."""
    checks, winners = list(_checks(view)), {m for t in view.scores for m in view.winners(t)}
    urgent = [need for need in checks if need.kind == "leak" or need.model in winners]
    yield from urgent
    yield from _adapting(view)
    yield from _patients(view)
    yield from _more_data(view)
    yield from (need for need in checks if need not in urgent)
    yield from _another_site(view)
    if (model := view.recommended) and not hopeless_sites(view):
        status = by_model(view.results.acceptance).get(model)
        if status != "missed" and not (view.verdicts("home")["reason"] == Reason.GUESSING).all():
            yield Need("finalize", f"Ship {model}, if it is to be used.", model=model)
            yield monitor_need(model)


def _checks(view: ReportView) -> Iterator[Need]:
    rows = view.results.suspects.sort_values("kind", ascending=False, kind="stable")
    for row in rows.itertuples():
        model, site, items = row.model, row.target, view.nouns.items
        if row.kind == PERFECT:
            text = f"Check that {model} was not trained on the {items} of {site}: it never errs."
            yield Need("leak", text, site, model)
        else:
            calls = f"{row.called:,.0f} of {row.items:,} are {class_name(row.label)}"
            text = f"Check the predictions of {model} for {site}: {calls}."
            yield Need("check", text, site, model)


def _adapting(view: ReportView) -> Iterator[Need]:
    if (model := view.recommended) is None:
        return
    sites = list(view.scores)
    outside = sites[1:] if len(sites) > 1 else sites
    for site in sorted(outside, key=lambda site: site in view.final):
        if model in view.scores[site].index and (trouble := _trouble(view, site, model)):
            yield Need(
                "adapt",
                f"Adapt to {site}, where {model} {trouble}.",
                site,
                model,
                metric=view.metric,
            )


def _trouble(view: ReportView, site: str, model: str) -> str:
    where = {"target": site, "model": model, "space": None, "metric": None}
    if (view.rows("acceptance", **where)["status"] == "missed").any():
        return "is not good enough"
    if near_guessing(view, site, model):
        return "is near guessing"
    if drop := drop_from_home(view, site, model):
        return f"scores {drop:.3f} less than at home"
    if not view.is_yes_no and len(missed := missed_classes(view, site, model)):
        return f"mostly misses {listing(map(class_name, missed['label']), 3)}"
    if view.rows("promises", **where)["falls_short"].any():
        return "misses what its threshold was set for"
    verdicts = view.rows("standings", target=site, model=model)["status"]
    return "is clearly behind another model" * bool((verdicts == "fails").any())


def _patients(view: ReportView) -> Iterator[Need]:
    if unnamed := [site for site in view.scores if not view.is_grouped(site)]:
        text = (
            f"Name the patient or video of each {view.nouns.item} at {listing(unnamed)}, or the "
            "intervals may be too narrow."
        )
        yield Need("patients", text, unnamed[0])


def _more_data(view: ReportView) -> Iterator[Need]:
    model, acceptance = view.recommended or "", view.results.acceptance
    open_rows = acceptance[(acceptance["model"] == model) & (acceptance["status"] == "unknown")]
    for row in view.verdicts("recommended").itertuples():
        if (site := row.target) not in view.scores:
            continue
        units = plural(view.unit(site))
        if row.reason == Reason.TOO_FEW_GROUPS:
            more = count(rounded(row.more_groups), f"more {view.unit(site)}")
            yield Need(
                "label", f"Label about {more} at {site}, to settle the verdict.", site, model
            )
        elif site in set(open_rows["target"]):
            text = f"Label more {units} at {site}, to tell whether {model} is good enough."
            yield Need("label", text, site, model)
        if row.reason == Reason.TOO_FEW_SEEDS and view.has_seeds(site):
            yield Need("seeds", "Train more seeds, to settle the verdict.")
        if classes := thin_classes(view, site) or _too_thin_to_judge(view, site):
            named = listing(map(class_name, classes))
            yield Need("label", f"Label more {units} with {named} at {site}.", site)


def _too_thin_to_judge(view: ReportView, site: str) -> list[str]:
    """The classes in too few groups, where no verdict can be given without them either."""
    notes = view.rows("scores", target=site)["note"]
    if not any(view.reason(note) in THIN for note in notes):
        return []
    counts, most = view.rows("class_counts", target=site), RARE - 1 if view.has_findings else FEW
    return list(counts["label"][counts["groups"] <= max(counts["groups"].min(), most)])


def _another_site(view: ReportView) -> Iterator[Need]:
    if len(view.scores) == 1:
        yield Need("site", "Add a site, as one can't show how a model does at another hospital.")
    elif not view.final and len(view.models) > 1:
        yield Need("site", "Add a site that takes no part in the choice, as an independent test.")
