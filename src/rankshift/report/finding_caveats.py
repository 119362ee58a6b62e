"""The caveats on several findings, in words."""

from collections.abc import Iterator, Mapping

from rankshift.analysis import facts
from rankshift.analysis.tasks.findings.views import RARE
from rankshift.analysis.tasks.yes_no.thresholds import DEFAULT_THRESHOLD, PROMISED_CLASS
from rankshift.analysis.views import COMMON
from rankshift.errors import comma_list
from rankshift.report.words import Nouns

MOST = 30  # findings that a caveat names


def say_of_findings(fact: facts.Caveat, nouns: Nouns, sites: Mapping[str, str]) -> str | None:
    """None for any other caveat. `sites` has the targets' titles."""
    site = sites.get(fact.target, fact.target)
    match fact:
        case facts.FindingsNotShared():
            return f"At {site}, some findings are not scored. {' '.join(_not_shared(fact))}"
        case facts.OneSidedFindings(findings):
            return (
                f"At {site}, these findings are not scored, as no {nouns.item} has them or none "
                f"lacks them: {comma_list(findings, MOST)}."
            )
        case facts.FindingsDiffer(space, findings, common):
            sizes = comma_list(f"{sites[name]} has {n}" for name, n in findings.items())
            text = f"The sites differ in their findings ({sizes}), which alone moves the means."
            return text + f" {space}{COMMON} compares them on {common} shared ones." * bool(common)
        case facts.RareFindings(groups):
            rare = comma_list((f"{name} ({count})" for name, count in groups.items()), MOST)
            return (
                f"At {site}, fewer than {RARE} {nouns.groups} have these findings, or lack them: "
                f"{rare}. They count in the means, but their scores are unreliable."
            )
        case facts.PrevalenceDiffers(finding, shares):
            a, b = (f"{share:.1%} of {sites[name]}" for name, share in shares.items())
            return (
                f"The sites differ in how common findings are: {finding} is in {a} and {b}. That "
                "alone moves average precision, F1 and predictive values."
            )
        case facts.FindingsWithoutThreshold(findings, metric):
            return (
                f"No threshold is set for {comma_list(findings, MOST)}, for lack of "
                f"{PROMISED_CLASS[metric]} {nouns.items} to set it on. There, "
                f"{DEFAULT_THRESHOLD:g} is used, and no {metric} is promised."
            )
        case facts.FindingsFallShort(metric, level, models):
            short = "; ".join(f"{name}: {comma_list(who, 4)}" for name, who in models.items())
            return (
                f"At {site}, the {metric} is clearly below the {level:g} that the thresholds were "
                f"set for. {short}."
            )
    return None


def _not_shared(fact: facts.FindingsNotShared) -> Iterator[str]:
    if fact.only_true:
        yield f"Only the truth has {comma_list(fact.only_true, MOST)}."
    if fact.only_predicted:
        yield f"Only predictions have {comma_list(fact.only_predicted, MOST)}."
    for finding, models in fact.lacking.items():
        yield f"{finding} is missing from {comma_list(models)}."
