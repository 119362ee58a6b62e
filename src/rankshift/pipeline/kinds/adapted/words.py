"""What a model was adapted to, and how, for the report and the model card."""

from rankshift.analysis.adapting.adapter import Adapter, FindingsAdapter
from rankshift.pipeline.kinds.adapted.cell import NEW_HEAD
from rankshift.pipeline.local_labels import LocalLabels, patients
from rankshift.report.words import count, listing
from rankshift.tools.adapt.method import by_finding


def by_what(site: LocalLabels, noun: str) -> str:
    """Such as "with 100 labels from 30 patients". `noun` is what one group is."""
    if not site.count:
        return f"by its {count(len(site.items), 'image')} alone, without labels"
    groups = 0 if site.names_no_patients else patients(site.labelled, site.cohorts).nunique()
    return f"with {count(site.count, 'label')}" + f" from {count(groups, noun)}" * bool(groups)


def how(method: str, adapter: Adapter) -> str:
    """A sentence on one fit."""
    first, has_labels = adapter.models[0], bool(adapter.labels)
    if method == NEW_HEAD:
        rows = "home's training items and those labels" if has_labels else "home's training items"
        return (
            f"The head of {first} is fitted again to {rows}, with each site's features "
            "standardised by its own mean and deviation."
        )
    if method == "plain":
        why = "Adapting did not help" if has_labels else "Without labels, nothing can be corrected"
        return f"{why}, so {first} is kept as it is."
    if not has_labels:
        return f"It pools {listing(adapter.models)} with equal weights."
    if isinstance(adapter, FindingsAdapter):
        return by_finding(adapter)
    if method == "one":
        return f"It is {first}, with its classes corrected."
    pairs = zip(adapter.models, adapter.weights, strict=True)
    weighed = listing(f"{model} ({weight:.2f})" for model, weight in pairs)
    return f"It pools {weighed} by these weights, and corrects the classes."
