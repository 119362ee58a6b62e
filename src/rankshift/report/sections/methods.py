"""How the figures were made."""

from collections.abc import Iterator

from rankshift.analysis.results import Results
from rankshift.report.blocks import Block, Facts, Heading
from rankshift.report.context import Context
from rankshift.report.words import RULE_NAMES, Nouns, metric_name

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
    "sites at once. It fails if it doesn't hold and is surely behind some model.",
    "Draws": "Rank distributions and the intervals of rho and regret come from draws. Each gives "
    "every {group} one exponential weight, the same for all models, and resamples seeds per model.",
    "Ranks": "Rank 1 is best, and tied models share their mean rank. Ranges of ranks, and which "
    "models can be told apart, come from 95% intervals that hold for all pairs at once.",
    "Noise ceiling": "A site's agreement with itself between random halves of its {groups}, "
    "corrected by Spearman–Brown. For two sites, the root of the product.",
    "Regret": "The best score at a site minus the chosen model's, averaged over tied winners.",
}


def methods(results: Results, context: Context) -> Iterator[Block]:
    yield Facts({name: Nouns.of(results.options).fill(text) for name, text in DEFINITIONS.items()})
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
