"""Where a report bears on each item of TRIPOD+AI (Collins et al., BMJ 2024;385:e078378).

Only the numbers are the statement's. The topics are paraphrased, and too short to replace it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from rankshift.analysis.training_facts import Development
from rankshift.report.blocks import (
    Block,
    Figure,
    Folded,
    Gallery,
    Heading,
    Passage,
    ReportTable,
    Section,
    When,
)
from rankshift.report.view import ReportView

SECTION = "For the paper"
REPORTED, COMPLETE, WRITE = "In the report", "Authors complete", "Authors write"
CAPTION = (
    "Where this report bears on each item of TRIPOD+AI (Collins et al., BMJ 2024;385:e078378), "
    "and what is left to the authors. Topics are paraphrased, so check the paper against the "
    "statement itself: this table does not show that it complies."
)

FLOW = ("tables/flow.md", "figures/flow.pdf")
SITES = ("tables/characteristics.md",)
EVALUATION = ("tables/methods.md",)
# Not files: they stand for the paragraph on training, if it has something on their subject.
TRAINED, ADAPTED = "(trained)", "(adapted)"
TRAINING = "tables/methods-training.md"
RATERS = ("Agreement between raters", "Raters of *")
ACROSS_SITES = ("Why the ranks change", "Do the rankings agree?")


@dataclass(frozen=True)
class Item:
    """`places` are files and sections' titles, in which * stands for any ending."""

    number: str
    topic: str
    places: Sequence[str] = ()
    missing: str = ""  # what the authors add to those. Without it, they answer the item.


ITEMS = (
    Item("1", "A title with the kind of study, its population and its outcome"),
    Item("2", "The abstract, by its own checklist"),
    Item("3a", "The clinical problem, and earlier models"),
    Item("3b", "Who would use the model, on whom, and when"),
    Item("3c", "Known inequalities in health"),
    Item("4", "The aims"),
    Item("5a", "Where the data came from", FLOW[:1], "Their origin, and why they suit the aim"),
    Item("5b", "When the data were collected"),
    Item("6a", "The centres and their setting", SITES, "Each site's place and level of care"),
    Item("6b", "Who could be included", FLOW[:1], "The clinical criteria, and the filters' values"),
    Item("6c", "Treatments that could matter"),
    Item("7", "Cleaning and preparing the data", (*FLOW[:1], "Leaks"), "Steps before the listing"),
    Item("8a", "The outcome", (*SITES, *EVALUATION), "How and when its truth was established"),
    Item("8b", "Who judged the outcome", RATERS, "Their training and background"),
    Item("8c", "Whether they were blinded"),
    Item("9a", "Why these inputs"),
    Item("9b", "How the inputs were acquired"),
    Item("9c", "Who judged any subjective input"),
    Item("10", "Why this much data", FLOW[:1], "Why it is enough"),
    Item("11", "Missing data", (*FLOW[:1], *SITES), "Why they are missing"),
    Item("12a", "Which data served which purpose", (TRAINED,)),
    Item("12b", "Scaling of the inputs", (TRAINED,), "How images were resized and cropped"),
    Item(
        "12c", "The models, their fitting and tuning", (TRAINED, "tables/training.md"), "Why these"
    ),
    Item("12d", "How differences between sites were analysed", (*ACROSS_SITES,), "A description"),
    Item("12e", "Measures, and how models were compared", (*EVALUATION, "Methods"), "Why these"),
    Item("12f", "How any model was updated", (ADAPTED,)),
    Item(
        "12g", "How predictions were computed", ("Methods",), "The code or service that gave them"
    ),
    Item("13", "Class imbalance", (TRAINED,), "The reason for that choice"),
    Item("14", "What was done about fairness", ("Subgroups",), "Why these groups, and any remedy"),
    Item("15", "Outputs and thresholds", ("Methods", "thresholds.csv"), "Why that decision rule"),
    Item("16", "How training and test data differ", (*SITES, "The data"), "Setting and criteria"),
    Item("17", "Ethics approval and consent"),
    Item("18a", "Funders and their part"),
    Item("18b", "Competing interests"),
    Item("18c", "The protocol"),
    Item("18d", "The study's registration"),
    Item("18e", "Access to the data"),
    Item("18f", "Access to the code", ("Methods",), "Where readers can get it"),
    Item("19", "The part of patients and the public"),
    Item("20a", "The flow of participants", (*FLOW, *SITES)),
    Item("20b", "The participants at each site", SITES, "Dates, and any further characteristics"),
    Item("20c", "Test data beside training data", SITES),
    Item("21", "Sizes and outcomes in each analysis", (*SITES, "tables/flow-by-fold.md")),
    Item("22", "The model itself, for others to use", (TRAINED,), "Its weights, and their terms"),
    Item(
        "23a", "Performance, with intervals", ("All models", "scores.csv", "Yes or no", "Subgroups")
    ),
    Item("23b", "Performance across sites", ("All models", *ACROSS_SITES)),
    Item("24", "What updating achieved", ("Adapted: *",)),
    Item("25", "What the results mean", ("The answer",), "Their context, and fairness"),
    Item("26", "Limitations", ("caveats.csv",), "Those of the design, and their effects"),
    Item("27a", "Poor or absent inputs in practice"),
    Item("27b", "What users must do and know"),
    Item("27c", "Further research"),
)


def with_checklist(
    sections: Sequence[Section], lead: ReportView, development: Development
) -> list[Section]:
    """With the table at the end of SECTION. It names only what these sections hold and save."""
    places = {f"{name}.csv" for name, table in lead.results.tables().items() if len(table)}
    for section in sections:
        if blocks := list(_shown(section.blocks, lead.figures)):
            places.update([section.title], filter(None, map(_file, blocks)))
    kinds = {model.kind for model in development.models}
    places |= {TRAINED} if kinds & {"fine-tuned", "probe", "head"} else set()
    places |= {ADAPTED} if "adapt" in kinds else set()
    gaps = _gaps(lead, development)
    rows = [_row(item, places, gaps.get(item.number, "")) for item in _for(lead)]
    frame = pd.DataFrame(rows, columns=["Item", "Topic", "Status", "Where", "Still to add"])
    block = Folded(
        "TRIPOD+AI, item by item", [ReportTable(frame, CAPTION, "tripod-ai", is_long=True)]
    )
    added = Heading("Checklist"), block
    return [replace(s, blocks=[*s.blocks, *added]) if s.title == SECTION else s for s in sections]


def _for(lead: ReportView) -> Iterator[Item]:
    """One site has nothing to differ from."""
    for item in ITEMS:
        is_void = item.number in ("12d", "23b") and len(lead.results.targets) < 2
        yield replace(item, places=()) if is_void else item


def _shown(blocks: Sequence[Block], figures: bool) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Folded | When):
            yield from _shown(block.blocks, figures)
        elif figures or not isinstance(block, Figure | Gallery):
            yield block


def _file(block: Block) -> str:
    if isinstance(block, ReportTable | Passage) and block.name:
        return f"tables/{block.name}.md"
    return f"figures/{block.name}.pdf" if isinstance(block, Figure) and block.saved else ""


def _gaps(lead: ReportView, development: Development) -> dict[str, str]:
    """By item, what this run doesn't know of something that another run would."""
    flow, models, gaps = lead.results.flow, development.models, dict[str, str]()
    used = flow[flow["step"] == "used"]
    if any(model.kind in ("trained", "predictions") for model in models):
        items = ("12a", "12b", "12c", "13", "20a", "20c", "21")
        gaps |= dict.fromkeys(items, "The same for the models from elsewhere")
    if any(model.tuned for model in models):
        gaps["12c"] = _joined(gaps.get("12c", ""), "The search's ranges and trials")
        gaps.setdefault("21", "The sizes in tuning")
    if not (flow["role"] == "training").any():
        gaps |= dict.fromkeys(("20a", "20c", "21"), "The training data")
        gaps["12a"], gaps["16"] = "How the data were split", "The training data"
    if (flow["fold"] != "").any():
        gaps["21"] = _joined(gaps.get("21", ""), "The outcomes in each fold")
    if any(model.start in ("pretrained", "file") for model in models):
        gaps["12c"] = _joined(gaps.get("12c", ""), "What the first weights were trained on")
    if (flow["step"][flow["role"] == "target"] == "selected").any():
        gaps["20a"] = "The training data, and who was left out earlier"
    if used["groups_left"].isna().any() or used["partly_grouped"].any():
        for number in ("20a", "21"):
            gaps[number] = _joined(gaps.get(number, ""), f"The number of {lead.nouns.groups}")
    if lead.results.subgroups.empty:
        gaps["23a"] = "Key subgroups"
        gaps["20c"] = _joined(gaps.get("20c", ""), "Demographics")
    return gaps


def _row(item: Item, existing: set[str], gap: str) -> list[str | None]:
    found = [name for place in item.places for name in _matching(place, existing)]
    if not found or (TRAINED in item.places and TRAINED not in found):
        return [item.number, item.topic, WRITE, None, None]
    files = (TRAINING if name in (TRAINED, ADAPTED) else name for name in found)
    where = ", ".join(name if "." in name[-5:] else f"“{name}”" for name in files)
    missing = _joined(item.missing, gap)
    return [item.number, item.topic, COMPLETE if missing else REPORTED, where, missing or None]


def _matching(place: str, existing: set[str]) -> list[str]:
    if place.endswith("*"):
        return sorted(name for name in existing if name.startswith(place[:-1]))[:3]
    return [place] * (place in existing)


def _joined(*texts: str) -> str:
    return ". ".join(filter(None, texts))
