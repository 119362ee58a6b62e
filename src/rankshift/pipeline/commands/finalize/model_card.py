"""The model card, in Markdown. Each section is a function in SECTIONS."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from rankshift.analysis.decision_rule import Rule
from rankshift.analysis.evidence import LEAKED
from rankshift.analysis.results import Results
from rankshift.analysis.tasks.findings.views import FINDINGS
from rankshift.analysis.tasks.yes_no.thresholds import GIVEN
from rankshift.analysis.tasks.yes_no.views import PER_ITEM
from rankshift.files import shorten_paths
from rankshift.pipeline.commands.finalize.final_model import FinalModel
from rankshift.report import good_enough
from rankshift.report.blocks import UNRELIABLE, Bullets, ReportTable
from rankshift.report.tables import to_markdown
from rankshift.report.words import metric_name
from rankshift.stats.findings import FINDING_FORMULAS
from rankshift.stats.yes_no import YES_NO_METRICS
from rankshift.training.checkpoints.checkpoint import AnyCard

METRICS = ("macro_f1", "balanced_accuracy", "mcc", "mauroc")  # after the study's leading one
RANKING_CAVEATS = ("one_seed", "unequal_seeds", "unequal_cells")  # they need several models
NOT_CALIBRATED = (
    "The probabilities are not calibrated, and an image of no known class is given one anyway."
)
NO_RISKS = "The scores are not calibrated. Balanced training raises those of rare findings."

CardBlock = str | Bullets | ReportTable  # all text is plain


@dataclass(frozen=True)
class CardFacts:
    final: FinalModel
    card: AnyCard
    results: Results | None  # of this very model; None if no target is outside its training data
    identity: Mapping[str, str]
    rule: Rule | None = None
    adaptation: Sequence[str] = ()  # sentences, for an adapted model
    monitoring: str = ""  # what its reference holds


def model_card(facts: CardFacts, has_onnx: bool) -> str:
    settings, name = facts.final.study.settings, facts.final.cell.model
    parts = [f"# {_escaped(settings.ranked[name].title or name)}"]
    study = settings.study.title or settings.study.name
    parts.append(_escaped(f"The final model of {name}, from the study {study}."))
    if settings.study.synthetic:
        parts.append("**The data is synthetic: the scores say nothing of real images.**")
    for title, section in SECTIONS.items():
        if blocks := list(section(facts)):
            title = FINDINGS_TITLES.get(title, title) if facts.card.of_findings else title
            parts += [f"## {title}", *map(_markdown, blocks)]
    return "\n\n".join([*parts, "## Use", _usage(facts, has_onnx)]) + "\n"


def shipped_scores(results: Results) -> pd.DataFrame:
    """Without ranks, and with how many items are scored, and how many left out as leaks."""
    ranking = ["rank", "rank_low", "rank_high", "p_best", "best", "near_best"]
    scores = results.scores.drop(columns=ranking).merge(
        results.counts[["target", "space", "items"]]
    )
    leaks = results.exclusions[results.exclusions["reason"] == LEAKED]
    leaked = dict(zip(leaks["target"], leaks["items"], strict=True))
    return scores.assign(leaked=[leaked.get(target, 0) for target in scores["target"]])


def score_lines(facts: CardFacts) -> list[str]:
    """A sentence per target, in its leading space and the leading metric."""
    lines = []
    if (results := facts.results) is not None:
        rows = shipped_scores(results).query("metric == @results.metric")
        rows = rows.sort_values("space", key=lambda s: s.map(results.spaces.index), kind="stable")
        for row in rows.drop_duplicates("target").itertuples():
            score = _with_interval(row.value, row.low, row.high, unreliable=False)
            line = f"{row.target}: {metric_name(row.metric)} {score} in {row.space}"
            line += f", without its {row.leaked:,} leaked item(s)." if row.leaked else "."
            if row.unreliable and pd.notna(row.low):
                line += f" The interval is unreliable: {row.note}."
            lines.append(line)
        if facts.card.of_findings:
            lines += results.caveats["text"][results.caveats["kind"] == "falls_short"].tolist()
        elif facts.rule:
            lines += _at_the_threshold(results)
        if len(results.acceptance):
            lines.append(good_enough.sentence(results.acceptance, facts.final.cell.model))
    return lines + _unscored(facts)


def _at_the_threshold(results: Results) -> Iterator[str]:
    """Neither of the two means anything alone."""
    scores = results.scores[results.scores["space"] == PER_ITEM]
    scores = scores[scores["metric"].isin(["sensitivity", "specificity"])]
    for target, rows in scores.groupby("target", sort=False):
        reached = " and ".join(f"{row.metric} {row.value:.3f}" for row in rows.itertuples())
        mark = " (optimistic)" if rows["optimistic"].any() else ""
        yield f"{target}: at the threshold, {reached}{mark}."
    yield from results.caveats["text"][results.caveats["kind"] == "falls_short"]


def _good_enough(facts: CardFacts) -> Iterator[CardBlock]:
    if not facts.final.study.settings.analysis.good_enough:
        return
    if facts.results is None:
        yield "No target lies outside its training data, so it is not shown to be good enough."
        return
    acceptance, model = facts.results.acceptance, facts.final.cell.model
    yield good_enough.sentence(acceptance, model)
    yield good_enough.model_table(acceptance, model)


def _model(facts: CardFacts) -> Iterator[CardBlock]:
    cell, settings = facts.final.cell, facts.final.study.settings
    networks = dict.fromkeys(card.network.backbone for card in facts.card.cards)
    entries = {"Kind": settings.kind_of(cell.model), "Network": ", ".join(networks)}
    if cell.recipe is not None:
        values = cell.recipe.shown(settings.has_findings).items()
        entries["Recipe"] = ", ".join(
            f"{key}: {value}" for key, value in values if value is not None
        )
        entries["Seed"] = str(cell.seed)
    yield Bullets([f"{key}: {value}" for key, value in {**entries, **facts.identity}.items()])
    yield from facts.final.rules


def _data(facts: CardFacts) -> Iterator[CardBlock]:
    cell, study = facts.final.cell, facts.final.study
    if cell.seen:
        items = pd.concat([items.frame for _, items in cell.seen])
        rows = [
            (name, rows["hash"].nunique(), rows["group"][rows["group"] != ""].nunique() or None)
            for name, rows in items.groupby("dataset")
        ]
        table = pd.DataFrame(
            rows, columns=["Dataset", "Distinct files", "Known groups"], dtype=object
        )
        table["Content hash"] = [study.manifests[name].hash for name in table["Dataset"]]
        yield ReportTable(table, "What influenced its weights, apart from any pretraining.")
    for name in sorted({need.source for need in cell.with_needs if need.source}):
        if cap := study.settings.sources[name].cap:
            yield f"As in the study, one training takes at most {cap:,} items per class of {name}."
    if cell.has_unknown_data:
        yield "It was trained elsewhere, wholly or in part, on data that is unknown."


def _classes(facts: CardFacts) -> Iterator[CardBlock]:
    card = facts.card
    table = pd.DataFrame({"Output": range(len(card.classes)), "Class": card.classes})
    if card.support is not None:
        table["Training items" if len(card.cards) == 1 else "Most in a member"] = card.support
    for space in facts.final.study.spaces:
        mapped = [space.translate(name, facts.final.cell.vocabulary) for name in card.classes]
        table[f"In {space.name}"] = mapped
    caption = "It gives a probability for each class, and predicts the highest."
    if card.of_findings:
        table = table.rename(columns={"Class": "Finding"})
        caption = "It scores each finding from 0 to 1, and an item may have any number of them."
    yield ReportTable(table, caption)


def _preprocessing(facts: CardFacts) -> Iterator[CardBlock]:
    lines = (f"{c.network.backbone}: {c.preprocessing.describe()}" for c in facts.card.cards)
    yield Bullets(list(dict.fromkeys(lines)))


def _scores(facts: CardFacts) -> Iterator[CardBlock]:
    if (results := facts.results) is None:
        yield "No target lies outside its training data, so this model has no score."
    else:
        leading = [results.metric] if results.metric not in YES_NO_METRICS else []
        metrics = FINDING_FORMULAS if facts.card.of_findings else METRICS
        table = _score_table(results, [*leading, *metrics], yes_no=False)
        yield ReportTable(
            table,
            "The scores of this very model, with 95% intervals over groups, or over items where no "
            "group is known. In a label space, only the probabilities of its classes count. "
            f"{UNRELIABLE} marks an unreliable interval. scores.csv has every metric.",
        )
        if facts.card.of_findings:
            yield ReportTable(_by_finding(results), "Each finding, at its threshold.")
        else:
            caption = "Each class against the rest, by each item's top class."
            yield ReportTable(_by_class(results), caption)
    if unscored := _unscored(facts):
        yield Bullets(unscored)


def _score_table(results: Results, metrics: Sequence[str], yes_no: bool) -> pd.DataFrame:
    spaces = results.label_spaces["space"][results.label_spaces["yes_no"] == yes_no]
    scored = results.scores["space"][results.scores["metric"].isin(metrics)]
    counts = results.counts[results.counts["space"].isin(set(spaces) & set(scored))]
    table = counts[["target", "space", "items", "groups"]].rename(columns=str.title)
    scores = results.scores.set_index(["target", "space", "metric"])
    for metric in dict.fromkeys(metrics):
        keys = [(*key, metric) for key in zip(table["Target"], table["Space"], strict=True)]
        rows = scores.reindex(keys)[["value", "low", "high", "unreliable"]].to_numpy()
        table[metric_name(metric)] = [_with_interval(*row) for row in rows]
    return table


def _decision(facts: CardFacts) -> Iterator[CardBlock]:
    if facts.rule and facts.final.threshold:
        yield f"{facts.rule.describe()} {facts.final.threshold.origin()}"
        if facts.results is not None and len(facts.results.question):
            table = _score_table(facts.results, YES_NO_METRICS, yes_no=True)
            yield ReportTable(table, "This very model at that threshold, with 95% intervals.")


def _events(facts: CardFacts) -> Iterator[CardBlock]:
    if (rule := facts.final.event_rule) is None:
        return
    median = f" The lengths are the median of those that the study set on {rule.set_on}."
    yield f"In a scan: {rule.describe()}{median * (rule.set_on != GIVEN)}"
    if facts.results is not None and len(rows := facts.results.event_totals):
        columns = [
            "target",
            "videos",
            "events",
            "found",
            "false_alarms",
            "frames",
            "flagged_frames",
        ]
        table = rows[columns].rename(columns=lambda name: name.replace("_", " ").capitalize())
        yield ReportTable(table, "This very model's events. scores.csv has their intervals.")


def _by_class(results: Results) -> pd.DataFrame:
    """Each target in its first space that has all of its classes."""
    rows = results.classes[results.classes["items"] > 0]
    spaces = [space for space in results.spaces if not space.endswith("-common")]
    order = rows["space"].map({space: index for index, space in enumerate(spaces)})
    rows = rows[order == order.groupby(rows["target"]).transform("min")]
    table = rows[["target", "space", "label", "items", "groups"]].rename(columns=str.title)
    for name in ("sensitivity", "specificity"):
        figures = rows[[name, f"{name}_low", f"{name}_high", f"{name}_unreliable"]].to_numpy()
        table[name.title()] = [_with_interval(*row) for row in figures]
    return table


def _by_finding(results: Results) -> pd.DataFrame:
    rows = results.findings[results.findings["space"] == FINDINGS]
    keys = ["target", "finding", "positives", "groups"]
    table = rows[keys].drop_duplicates()
    for metric in ("auroc", "average_precision", "sensitivity", "specificity"):
        of_metric = table[keys].merge(rows[rows["metric"] == metric], "left", keys)
        figures = of_metric[["value", "low", "high", "unreliable"]].to_numpy()
        table[metric_name(metric)] = [_with_interval(*row) for row in figures]
    return table.rename(columns={key: key.title() for key in keys})


def _limits(facts: CardFacts) -> Iterator[CardBlock]:
    final, limits = facts.final, []
    targets = final.study.settings.targets
    scored = dict.fromkeys(part.target for part in final.cell.parts)
    if choosing := [name for name in scored if not targets[name].final]:
        limits.append(
            f"The study compared its models on {', '.join(choosing)}. If that led to choosing this "
            "one, its scores there are optimistic. A target with final: true takes no part."
        )
    if final.cell.has_unknown_data:
        limits.append(
            "Its unknown training data was not checked for the targets' items or patients."
        )
    limits += [f"{warning} They are left out of the scores." for warning in final.audit.warnings]
    limits += [f"Not checked for leaks: {note}" for note in final.audit.unchecked]
    if (results := facts.results) is not None:
        skipped = results.caveats["kind"].isin([*RANKING_CAVEATS, "synthetic"])
        limits += list(results.caveats.loc[~skipped, "text"])
    limits += [
        "The scores hold for these targets. Another hospital, device or mix of classes may differ.",
        NO_RISKS if facts.card.of_findings else NOT_CALIBRATED,
        "It is a research model, and no medical device.",
    ]
    yield Bullets(limits)


SECTIONS: dict[str, Callable[[CardFacts], Iterator[CardBlock]]] = {
    "Is it good enough?": _good_enough,
    "Model": _model,
    "Adaptation": lambda facts: iter(facts.adaptation),
    "Training data": _data,
    "Classes": _classes,
    "Preprocessing": _preprocessing,
    "Scores": _scores,
    "Yes or no": _decision,
    "Whole videos": _events,
    "Monitoring": lambda facts: filter(None, [facts.monitoring]),
    "Limits": _limits,
}
FINDINGS_TITLES = {"Classes": "Findings", "Yes or no": "Thresholds"}


def _usage(facts: CardFacts, has_onnx: bool) -> str:
    card = facts.card
    command = "rankshift predict THIS_FOLDER IMAGES --out predictions.csv"
    parts = [f"```sh\n{command}{' --trust-code' if card.has_code else ''}\n```"]
    if card.has_code:
        parts.append("The checkpoint carries its network's Python code, which that command runs.")
    if has_onnx:
        last = "sigmoid" if card.of_findings else "softmax"
        parts.append(
            f"`model.onnx` has the normalisation and the {last} inside. Resize and crop as above, "
            "and give each input RGB values from 0 to 1, as float32 of shape (batch, 3, size, "
            "size). Its metadata `inputs` has each input's resizing, and `classes` the order of "
            "the output `probabilities`."
        )
    else:
        parts.append("This network can't be written as ONNX.")
    if facts.rule:
        where = "Both give" if has_onnx else "The command gives"
        given = "`decision`" if card.of_findings else "`positive_score` and `decision`"
        parts.append(f"{where} each item's {given} too, by `decision.json`.")
    return "\n\n".join(parts)


def _unscored(facts: CardFacts) -> list[str]:
    return [f"{target}: no score, as {why}." for target, why in facts.final.unscored.items()]


def _with_interval(value: float, low: float, high: float, unreliable: bool) -> str:
    if pd.isna(value):
        return "–"
    if pd.isna(low):
        return f"{value:z.3f}"
    return f"{value:z.3f} ({low:z.3f} to {high:z.3f}){UNRELIABLE if unreliable else ''}"


def _markdown(block: CardBlock) -> str:
    if isinstance(block, ReportTable):
        return to_markdown(block).rstrip()
    if isinstance(block, Bullets):
        return "\n".join(f"- {_escaped(item)}" for item in block.items)
    return _escaped(block)


def _escaped(text: str) -> str:
    """Users' text stays text. An underscore within a word is no markup."""
    return re.sub(r"[\\`*\[\]|$~#<>&]|\b_|_\b", r"\\\g<0>", " ".join(shorten_paths(text).split()))
