"""What a paper needs besides the scores: who was included, one paired test, and the methods."""

from collections.abc import Iterator

import pandas as pd

from rankshift import __version__
from rankshift.analysis.results import Results
from rankshift.analysis.suspects import PERFECT
from rankshift.analysis.tasks.yes_no.views import PER_GROUP, PER_ITEM
from rankshift.datasets.dropped import Step
from rankshift.report.blocks import Block, Facts, Heading, Passage, ReportTable
from rankshift.report.context import Context
from rankshift.report.events.answer import methods_of_videos
from rankshift.report.good_enough import requirements
from rankshift.report.paper.flow import flow, recounted, rows_of_target
from rankshift.report.paper.sites import sites
from rankshift.report.paper.training import training
from rankshift.report.shortcomings import thin_classes
from rankshift.report.view import ReportView
from rankshift.report.words import (
    RULE_NAMES,
    Nouns,
    capital,
    count,
    estimates,
    listing,
    metric_name,
    p_value,
)
from rankshift.report.yes_no import question, yes_no_views
from rankshift.stats.yes_no import POSITIVE

PAIRED_METRICS = ("auroc", "sensitivity", "specificity")  # besides the leading one
DEFINITIONS = {
    "Scores": "The prediction is the class with the highest score. Macro averages run over the "
    "classes that a site has. A model's score is the mean over its folds and seeds.",
    "Label spaces": "Probabilities are summed into the space's classes and renormalised, and "
    "{items} of other classes are left out. A space ending in -common keeps the classes that all "
    "sites have, final ones aside. One ending in -at-… weights the {items} to that class mix.",
    "Intervals": "Those of scores and differences come from a jackknife over "
    "{groups} with a t quantile, for scores on the logit scale. They add the variance between "
    "seeds where there are several. Where no {group} is known, each {item} counts as one. An "
    "interval is unreliable where its variation can't show: a class in one {group}, a perfect or "
    "constant model.",
    "Verdict": "A choice holds if the one-sided 95% bound on how far it is behind the best is "
    "within the margin. At sites that made the choice, that bound holds for all models and those "
    "sites at once. It fails if some model is surely ahead, and by more than the margin. Either "
    "compares it with the other models, and says nothing of whether it is fit for use.",
    "Draws": "Rank distributions and the intervals of rho and regret come from draws. Each gives "
    "every {group} one exponential weight, the same for all models, and resamples seeds per model.",
    "Ranks": "Rank 1 is best, and tied models share their mean rank. Ranges of ranks, and which "
    "models can be told apart, come from 95% intervals that hold for all pairs and sites at once.",
    "Noise ceiling": "A site's agreement with itself between random halves of its {groups}, "
    "corrected by Spearman–Brown. For two sites, the root of the product.",
    "Regret": "The best score at a site minus the chosen model's, averaged over tied winners.",
}

OF_FINDINGS = {
    "Scores": "Each finding is a yes-or-no question, on the {items} that have a mark for it. Macro "
    "averages run over the findings with positives and negatives at a site. A model's score is the "
    "mean over its folds and seeds.",
    "Label spaces": "Where several names are one finding, it is present if any of them is, and its "
    "score is the highest of theirs. A space ending in -common keeps the findings that all sites "
    "have, final ones aside.",
}


def for_the_paper(lead: ReportView, context: Context) -> Iterator[Block]:
    yield (
        f"This section keeps to {lead.measure}, which the analysis was run with. The folder "
        "tables/ has these and the other main tables as LaTeX, Markdown and CSV."
    )
    yield Heading("Who was included")
    # Printing a figure would slow `compare` down, whose flow is short.
    yield from flow(lead, prints_diagram=bool(context.development.models))
    yield from sites(lead)
    yield _participants(lead)
    if paired := list(_paired(lead)):
        yield Heading("The paired comparison")
        yield from paired
    yield Heading("Methods: training")
    yield from training(lead, context.development)
    yield Heading("Methods: evaluation")
    yield Passage("methods", " ".join(_methods_passage(lead)))


def _participants(lead: ReportView) -> ReportTable:
    asked = yes_no_views(lead)
    view = asked[0] if asked else lead
    rows = view.rows("counts").merge(
        view.results.targets[["target", "items", "ungrouped"]],
        on="target",
        suffixes=("", "_in_all"),
    )
    has_groups = rows["ungrouped"] < rows["items_in_all"]
    table = pd.DataFrame({"Target": rows["target"], "Items": rows["items"]})
    table["Groups"] = rows["groups"].astype(object).where(has_groups)
    if asked:
        positive = view.rows("class_counts", label=POSITIVE).set_index("target")
        positive = (
            positive[["items", "groups"]]
            .astype(int)
            .reindex(rows["target"], fill_value=0)
            .reset_index()
        )
        table["Positive items"] = positive["items"]
        table["Groups with one"] = positive["groups"].astype(object).where(has_groups)
    table["Items left out"] = rows["excluded"]
    reasons = view.rows("exclusions")
    if len(reasons):
        texts = reasons["reason"] + reasons["items"].map(" ({:,})".format)
        table["Why"] = rows["target"].map(texts.groupby(reasons["target"]).agg(", ".join))
    caption = lead.nouns.fill("The {items} that were scored, and any {groups} that they are from.")
    if (partly := rows[has_groups & (rows["ungrouped"] > 0)]).size:
        caption += f" On {listing(partly['target'])}, " + lead.nouns.fill(
            "each {item} with no known {group} counts as one."
        )
    if recounted(lead):
        caption += lead.nouns.fill(" Here, each {item} counts once per fold that holds it out.")
    return ReportTable(table.dropna(axis=1, how="all"), caption, "participants")


def _paired(lead: ReportView) -> Iterator[Block]:
    """A pair that the results suggested would have no valid p value, so the user names it."""
    models = list(lead.results.models["model"])
    if len(pair := lead.results.options.pair or models) != 2:
        return
    first, second = pair
    compared = [(lead.space, lead.metric)]
    compared += [(view.space, metric) for view in yes_no_views(lead) for metric in PAIRED_METRICS]
    rows = [
        row
        for target in lead.target_order
        for space, metric in dict.fromkeys(compared)
        if (row := _paired_row(lead.at(space, metric), target, first, second))
    ]
    if not rows:
        yield f"{first} and {second} are scored at no site together, so they aren't compared."
        return
    caption = (
        f"{first} minus {second} on the same {lead.nouns.items}, with the 95% CI and the "
        "two-sided p value. Each holds for its row alone, and only if the pair was chosen "
        "beforehand."
    )
    for view in yes_no_views(lead)[:1] if len(lead.results.thresholds) else ():
        caption += f" Sensitivity and specificity are {view.operating_point}."
    titles = ["Target", "Metric", first, second, "Difference", "p"]
    yield ReportTable(pd.DataFrame(rows, columns=titles), caption, "paired")


def _paired_row(view: ReportView, target: str, first: str, second: str) -> list[object] | None:
    """`Results.differences` has the better model first, so its row may need turning round."""
    rows = view.rows("differences", target=target)
    rows = rows[rows["model_a"].isin([first, second]) & rows["model_b"].isin([first, second])]
    if rows.empty:
        return None
    if rows["model_a"].item() == second:
        rows = rows.assign(difference=-rows["difference"], low=-rows["high"], high=-rows["low"])
    scores = view.scores[target]["value"][[first, second]]
    test = *estimates(rows, "difference"), p_value(rows["p_value"].item())
    return [target, capital(view.measure), *scores, *test]


def _methods_passage(lead: ReportView) -> Iterator[str]:
    results, options = lead.results, lead.results.options
    if results.synthetic:
        yield "The data were synthetic."
    sizes = [_described(lead, target) for target in lead.scores]
    yield f"We compared {count(len(results.models), 'model')} on {listing(sizes, 99)}."
    yield from _leaks_and_caps(lead)
    if lead.has_cells:
        yield "A model's score is the mean over its folds and seeds; predictions were not pooled."
    yield f"The primary metric was {lead.measure}."
    if lead.has_findings:
        findings = listing(lead.rows("class_counts")["label"].unique(), 999)
        yield (
            f"Each finding ({findings}) was scored as a yes-or-no question, and macro scores are "
            f"their unweighted means. Findings were called {lead.operating_point}."
        )
    if asked := yes_no_views(lead):
        yield from _question(asked[0])
    yield from methods_of_videos(lead)
    yield _intervals(lead)
    shared = set(results.verdict["target"][results.verdict["optimistic"].astype(bool)])
    shared |= set(results.scores["target"][results.scores["optimistic"].astype(bool)])
    if untouched := [target for target in lead.final if target not in shared]:
        chosen = "a model or a threshold" if asked else "a model"
        yield f"The data of {listing(untouched, 99)} took no part in choosing {chosen}."
    if len(results.models) > 1 and len(results.verdict):
        selecting = [target for target in lead.scores if target not in lead.final]
        rule = RULE_NAMES[options.rule].removesuffix(" elsewhere")
        criterion = f"{rule} over" if len(selecting) > 1 else "best score on"
        yield from _limits_of_the_choice(lead)
        yield (
            f"We chose the model with the {criterion} {listing(selecting, 99)}, and took the "
            "choice to hold on a test set if the one-sided 95% bound on its distance to the best "
            f"model was at most {options.margin:g}, allowing for the selection."
        )
    if len(results.acceptance):
        yield (
            f"We required {requirements(results.acceptance)} on each test set, and took a "
            "requirement to be met if all of its 95% confidence interval met it, with Bonferroni's "
            "correction for all models, test sets and requirements."
        )
    yield f"The analysis used rankshift {__version__}."


def _leaks_and_caps(lead: ReportView) -> Iterator[str]:
    """Either changes what a test set's scores mean."""
    item, label = lead.nouns.item, "finding" if lead.has_findings else "class"
    for target in lead.scores:
        for row in rows_of_target(lead, target):
            if row.step == Step.CAP:
                yield (
                    f"On {target}, a cap of {row.detail} per {label} left out "
                    f"{count(row.items, item)}."
                )
            elif row.step == Step.LEAKED:
                yield (
                    f"On {target}, we left out {count(row.items, item)} that had leaked from the "
                    "models' data."
                )
        for leaked in lead.rows("leak_choice", target=target)["leaked"]:
            yield (
                f"The scores on {target} include {count(leaked, item)} that had leaked from the "
                "models' data, and may therefore be optimistic."
            )


def _limits_of_the_choice(lead: ReportView) -> Iterator[str]:
    if lead.deciding is not lead:
        yield f"The choice of model was by {lead.deciding.measure}."
    for row in lead.rows("suspects", kind=PERFECT).itertuples():
        yield f"The perfect score of {row.model} on {row.target} took no part in the choice."
    if len(lead.results.acceptance):
        yield "Models that met our requirements came first, and then those that missed none."
    for target in lead.scores:
        if classes := thin_classes(lead.deciding, target):
            yield (
                f"On {target}, the choice was judged without {listing(classes, 99)}, for lack of "
                f"{lead.sampled}."
            )


def _described(view: ReportView, target: str) -> str:
    counts = view.rows("counts", target=target).iloc[0]
    whole = view.results.targets.set_index("target").loc[target]
    text = count(recounted(view).get(target, counts["items"]), view.nouns.item)
    if not whole["ungrouped"]:
        text += f" from {count(counts['groups'], view.nouns.group)}"
    return f"{target} ({text})"


def _question(view: ReportView) -> Iterator[str]:
    options = view.results.options
    yield (
        f"For {question(view.results)}, the score was the summed probability of the positive "
        f"classes. {capital(view.nouns.items)} that scored at least the threshold were called "
        "positive, "
        f"{view.operating_point}."
    )
    if PER_GROUP in view.results.spaces:
        yield (
            f"Each {view.nouns.group} was positive if any of its {view.nouns.items} was. Its "
            f"score was the {'maximum' if options.per_group == 'max' else 'mean'} of theirs, with "
            "a threshold of its own."
        )
    spaces = view.results.label_spaces
    for space in spaces["space"][(spaces["base"] == PER_ITEM) & (spaces["mix"] != "")]:
        yield f"PPV and NPV were also computed {view.at(space).within.strip(' ()')}."


def _intervals(view: ReportView) -> str:
    targets = view.results.targets
    unit = "{groups}"
    if (targets["ungrouped"] == targets["items"]).all():
        unit = "{items}, as no {groups} were known"
    elif targets["ungrouped"].any():
        unit += ", or over {items} where no {group} was known"
    seeds = "left out the variation between training runs"
    if (view.results.models["seeds"] > 1).any():
        seeds = "included the variation between seeds where a model had several"
    unit = view.nouns.fill(unit)
    text = f"The 95% confidence intervals came from a jackknife over {unit}, and {seeds}."
    if yes_no_views(view) or view.has_findings:
        text += (
            " For proportions they were Wilson intervals at the effective sample size, with "
            "thresholds held fixed."
        )
    return f"{text} Models were compared by paired differences."


def methods(results: Results, context: Context) -> Iterator[Block]:
    definitions = DEFINITIONS | (OF_FINDINGS if len(results.findings) else {})
    yield Facts({name: Nouns.of(results.options).fill(text) for name, text in definitions.items()})
    settings = {
        "Leading metric": metric_name(results.metric),
        "Leading label space": results.space,
        "Chosen on": results.selected_on or "no site, as all are final",
        "Recommended by": RULE_NAMES[results.options.rule].removesuffix(" elsewhere"),
        "Margin": f"{results.options.margin:g}",
        "Draws": f"{results.options.resamples:,}, with seed {results.options.seed}",
    }
    for heading, entries in [("This analysis", settings), *context.methods.items()]:
        yield Heading(heading)
        yield Facts(entries)
