"""The analysis's caveats and notes, put into words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from rankshift.analysis import facts
from rankshift.analysis.evidence import cell_name
from rankshift.analysis.facts import Caveat, LostClasses, Note, Reason
from rankshift.analysis.results import COLUMNS, Analysis, Results
from rankshift.analysis.tasks import ALL_FORMULAS
from rankshift.analysis.tasks.yes_no.thresholds import PROMISED_CLASS, VALIDATION
from rankshift.analysis.tasks.yes_no.views import PER_GROUP
from rankshift.errors import comma_list, option
from rankshift.report.events import wording as of_videos
from rankshift.report.finding_caveats import say_of_findings
from rankshift.report.words import PLAIN, Nouns, metric_name
from rankshift.stats.findings import FINDING_FORMULAS
from rankshift.stats.reordering import MIN_AUROC

MAX_MOVES = 30  # named in a warning
NOTES = {
    Reason.ONE_GROUP: "there is only one {group}",
    Reason.PERFECT: "{model} makes no error",
    Reason.CONSTANT: "{model} always predicts one class",
    Reason.THIN_CLASS: "a class lies in one {group}, or in a few that don't differ",
    Reason.RARE_FINDING: "too few {groups} have a finding, or lack it",
    Reason.FEW_FALSE_CALLS: "a reader has too few false positives to place the model's threshold",
    Reason.FEW_CALLS: "{model} makes that call in only one {group}",
    Reason.FEW_EVENTS: "the events lie in too few {groups}",
    Reason.FLAGS_MOST: "its alarms cover most of a video",
    Reason.FEW_NEGATIVES: "at this prevalence each negative {item} stands for several",
    Reason.NO_VARIATION: "no variation shows between {groups}",
    Reason.REMNANT: "most {items} leak and are left out",
    Reason.FEW_MODELS: "fewer than three models",
    Reason.ALL_TIED: "all models have the same score on one side",
    Reason.NO_PREDICTIONS: "{model} has no predictions for these {items}",
    Reason.ONE_CLASS: "undefined for {items} of one class, which have only a recall",
    Reason.ONE_CLASS_PER_FOLD: "undefined for {items} of one class in each fold, which have only "
    "a recall",
    Reason.NOT_SCORED: "{model} has no score here",
    Reason.NO_RIVAL: "there is no other model to compare it with",
    Reason.CONSTANT_RIVALS: "every other model always predicts one class",
    Reason.GUESSING: "no model is shown to beat guessing",
    Reason.ITSELF_GUESSING: "this model's decisions are not shown to beat guessing",
    Reason.FALLS_SHORT: "on some target its threshold falls clearly short of what it was set for",
    Reason.TOO_FEW_GROUPS: "too few {groups}",
    Reason.TOO_FEW_SEEDS: "more {groups} alone wouldn't settle it",
    Reason.NO_LABELS: "no labels",
    Reason.TOO_FEW_ANSWERS: "too few answers",
    Reason.THIN_ANSWERS: "a class rests on too few patients or videos",
    Reason.TOO_FEW_PATIENTS: "more labels from these patients would not settle it",
    Reason.RESTS_ON_LEAKS: "it is not shown without the leaked {items}",
    Reason.FLATTERED: "it was adapted here, and no patients are named, so its score is optimistic",
    Reason.SUSPECT: "{model} makes no error where others do, which suggests a leak",
    Reason.TOO_WIDE: "the interval is too wide",
    Reason.FIXED_BY_THRESHOLD: "the thresholds were set to make it equal",
    Reason.ONE_SIDED: "a model that nearly always gives one answer would win",
    Reason.CONSTANT_WINS: "at some site, always answering the largest class beats every model",
}


def in_words(analysis: Analysis) -> Results:
    """The results as users get them, with text in `caveats` and in the columns of notes."""
    results = analysis.results
    tables: dict[str, Any] = {
        name: table.assign(**{column: list(map(note_text, table[column]))})
        for name, table in results.tables().items()
        for column in ("note", "classes_lost")
        if column in table and len(table)
    }
    sites = dict(results.targets[["target", "title"]].to_numpy())
    titles = dict(results.models[["model", "title"]].to_numpy())
    caveats = Sentences(Nouns.of(results.options), sites, titles).table(analysis.caveats)
    return replace(results, **tables, caveats=caveats, note_reasons=_note_reasons())


def reason_of(results: Results, note: str) -> Reason | None:
    """Folders of releases 0.1 and 0.2 don't list the reasons of their notes."""
    return Reason.__members__.get((results.note_reasons or _note_reasons()).get(note, ""))


def _note_reasons() -> dict[str, str]:
    return {note_text(reason): reason.name for reason in Reason}


def note_text(note: Reason | Note | LostClasses | None, nouns: Nouns = PLAIN) -> str:
    """Tables speak of groups and items, and sentences use the reader's `nouns`."""
    if note is None:
        return ""
    if isinstance(note, LostClasses):
        parts = note.by_part.items()
        return "; ".join(", ".join(c) + (f" (part {part})" if part else "") for part, c in parts)
    reason, model = (note.reason, note.model) if isinstance(note, Note) else (note, "the model")
    return nouns.fill(NOTES[reason], model=model)


def stand_in_text(asked: str, used: str, why: str) -> str:
    return (
        f"No model is chosen by {metric_name(asked)}, as {why}. This answer is by "
        f"{metric_name(used)}."
    )


def _by_value(values: Mapping[str, object]) -> str:
    """Such as "3 for a, b; 1 for c"."""
    return "; ".join(
        f"{value} for {comma_list((name for name in values if values[name] == value), 4)}"
        for value in dict.fromkeys(values.values())
    )


@dataclass(frozen=True)
class Sentences:
    """Says caveats. A tool that has caveats of its own extends `say`."""

    nouns: Nouns
    sites: Mapping[str, str]  # the targets' titles, by name
    titles: Mapping[str, str]  # the models'

    def table(self, caveats: Iterable[Caveat]) -> pd.DataFrame:
        """The table `caveats`, with each sentence once."""
        rows = [(caveat.kind, caveat.target, self.say(caveat)) for caveat in caveats]
        table = pd.DataFrame(rows, columns=COLUMNS["caveats"])
        return table.drop_duplicates("text", ignore_index=True)

    def titled(self, models: Iterable[str]) -> str:
        return comma_list(self.titles.get(model, model) for model in models)

    def say(self, fact: Caveat) -> str:
        site = self.sites.get(fact.target, fact.target)
        for topic in (self._of_models, self._of_items, self._of_classes, self._of_yes_no):
            if (text := topic(fact, site)) is not None:
                return text
        if text := of_videos.say(fact, site, self.titled):
            return text
        if text := say_of_findings(fact, self.nouns, self.sites):
            return text
        raise NotImplementedError(fact)

    def _of_models(self, fact: Caveat, site: str) -> str | None:
        match fact:
            case facts.LeftOut(model, error):
                return f"{model} is left out: {error}"
            case facts.NotScored(None):
                return f"No model has predictions for {fact.target}."
            case facts.NotScored(space, models):
                return (
                    f"At {site} in the {space} space there are no scores for {comma_list(models)}."
                )
            case facts.MetricReplaced(wanted, used):
                wanted, used = metric_name(wanted), metric_name(used)
                return f"Some models have no {wanted}, so the answer leads with {used}."
            case facts.UnequalSeeds(seeds):
                return (
                    f"The ranked models have unequal numbers of seeds ({_by_value(seeds)}), so "
                    "some scores are steadier than others."
                )
            case facts.OneSeed(some):
                return (
                    f"{f'{self.titled(some)}: each' if some else 'Each model'} is ranked on one "
                    "training run per fold. The intervals leave out variation between runs, so "
                    "training again may change the order. Use three or more seeds."
                )
            case facts.UnequalCells(unit, by_model):
                which = _by_value({model: comma_list(names) for model, names in by_model.items()})
                return f"At {site} the models are averaged over different {unit}s ({which})."
            case facts.Suspect(models):
                return (
                    f"No error at all is made on {site} by {self.titled(models)}, unlike the "
                    f"other models. Check that these {self.nouns.items} were not trained on. That "
                    f"score steers no choice unless {option('--trust')} names its model."
                )
            case facts.NearlyConstant(model, label, called, items):
                return (
                    f"At {site}, {self.titled([model])} answers {label} for {called:,} of "
                    f"{items:,} {self.nouns.items}, yet it beats guessing at another site. Check "
                    "these predictions, and the images that they were made from."
                )
            case facts.ReadersMadeTruth(readers):
                how = "hardly ever differs" if len(readers) == 1 else "hardly ever outvote it"
                return (
                    f"At {site}, {comma_list(readers)} may have helped make the truth, and {how}"
                    f"{' from it' * (len(readers) == 1)}. That flatters such a reader: compare the "
                    "models with readers who had no part in it."
                )
            case facts.ReadersNotScored(readers):
                return (
                    f"At {site}, no model is compared with {comma_list(readers)}. That takes calls "
                    "for both positives and negatives, models with scores, and for calls of yes or "
                    f"no, {option('--positive')}."
                )
            case facts.Perfect(models):
                return (
                    f"No error at all is made on {site} by {self.titled(models)}. Such a score's "
                    f"interval has no width; check that these {self.nouns.items} were not "
                    "trained on."
                )
            case facts.Unreliable(metric, some, reason):
                return (
                    f"At {site} the {metric_name(metric)} interval of "
                    f"{self.titled(some) if some else 'every model'} is unreliable, as "
                    f"{note_text(reason, self.nouns)}. No verdict or rank rests on it."
                )
            case facts.Guessing(space, by):
                shown = "a sum of sensitivity and specificity surely above 1"
                if by:
                    chance = (FINDING_FORMULAS.get(by) or ALL_FORMULAS[by]).chance
                    article = "a" if by in ("balanced_accuracy", "frame_mcc") else "an"
                    shown = f"{article} {metric_name(by)} surely above {chance:g}"
                return (
                    f"At {site} no model is shown to beat guessing: allowing for their number, "
                    f"none has {shown} in the {space} space."
                )
        return None

    def _of_items(self, fact: Caveat, site: str) -> str | None:
        nouns = self.nouns
        match fact:
            case facts.Synthetic():
                return "The data is synthetic: the findings say nothing of real images."
            case facts.InputWarning(text):
                return text
            case facts.NoGroups(ungrouped, items):
                share = "the" if ungrouped == items else f"{ungrouped:,} of the"
                group = "patient or video" if nouns.group == "group" else nouns.group
                return (
                    f"No {group} is known for {share} {items:,} {nouns.items} of {site}, so they "
                    f"count one by one. If several come from one {group}, the intervals are too "
                    "narrow."
                )
            case facts.FewGroups(1):
                return f"{site} is a single {nouns.group}, so it has no intervals."
            case facts.FewGroups(groups, are_items):
                unit = nouns.items if are_items else nouns.groups
                return f"{site} has only {groups} {unit}, so its intervals are rough."
            case facts.Leak(leaked, items):
                text = f"{leaked:,} of the {items:,} {nouns.items} of {site} leak from a source"
                if not isinstance(fact, facts.LeakExcluded):
                    return f"{text}, and are scored."
                rest = items - leaked
                text += f" and are left out, so its scores are those of the other {rest:,}."
                return text + " So few can't stand for the site." * isinstance(fact, facts.Remnant)
            case facts.NoPublishedInterval(method):
                return (
                    f"The {method} interval takes half of each group's items, which leaves nothing "
                    f"of {fact.target}: it needs groups of two items or more."
                )
        return None

    def _of_classes(self, fact: Caveat, site: str) -> str | None:
        nouns = self.nouns
        match fact:
            case facts.ThinClasses(groups, has_parts):
                thin = comma_list(f"{label} ({count})" for label, count in groups.items())
                text = f"At {site}, these classes rest on fewer than five {nouns.groups}"
                text += f"{' in some fold' * has_parts}: {thin}."
                unseen = f" No method sees how a class with one {nouns.group} varies."
                return text + unseen * (1 in groups.values())
            case facts.NoMass(model, space, rows, scored):
                return (
                    f"At {site}, {model} leaves {rows:,} row(s) with no probability for any class "
                    f"of {space}. They become uniform; {scored:,} of them are scored."
                )
            case facts.ClassNotLearnt(label, models):
                return (
                    f"{site} has the class {label}, which some or all training runs of "
                    f"{comma_list(models, 4)} never learnt and can't predict."
                )
            case facts.ClassesDiffer(space, classes, common, has_final):
                sizes = comma_list(f"{self.sites[name]} has {n}" for name, n in classes.items())
                text = f"The sites differ in their {space} classes ({sizes}), which alone moves"
                if common is None:
                    return f"{text} scores. gaps.csv says by how much."
                who = "that those which aren't final" if has_final else "they"
                return f"{text} scores. {common[0]} compares them on the {common[1]} {who} share."
            case facts.ClassMixDiffers(label, shares):
                a, b = (f"{share:.0%} of {self.sites[name]}" for name, share in shares.items())
                return (
                    f"The sites' class mixes differ: {label} is {a} and {b}. That alone moves "
                    "scores and can reverse ranks; gaps.csv says by how much."
                )
            case facts.Capped(dropped, space, label, before, after):
                return (
                    f"The cap on {site} leaves out {dropped:,} {nouns.items}, by the dataset's own "
                    f"labels. In the {space} space that takes {label} from {before:.0%} to "
                    f"{after:.0%}, so scores that depend on the class mix don't hold for all of it."
                )
            case facts.Graded(space, grades, is_stated):
                order = comma_list(sorted(grades, key=grades.__getitem__), MAX_MOVES)
                text = f"For quadratic kappa, the {space} classes are the grades {order}"
                by_value = f", as far apart as these numbers. {option('--order')} changes that."
                return text + ("." if is_stated else by_value)
            case facts.WrongOrder():
                return _wrong_order(fact)
        return None

    def _of_yes_no(self, fact: Caveat, site: str) -> str | None:
        nouns, name, flag = self.nouns, fact.target, option("--positive")
        optimistic = "so sensitivity, specificity, PPV and NPV are optimistic there."
        match fact:
            case facts.Sides(None):
                return f"To get sensitivity and specificity, name the class with {flag}."
            case facts.Sides((positive, negative)):
                return (
                    f"For sensitivity and specificity, {positive} counts as positive and "
                    f"{negative} as negative. {flag} changes that."
                )
            case facts.NotPerGroup():
                return f"{name} has no groups, so it isn't in {PER_GROUP}."
            case facts.ItemsAsGroups(items):
                return f"In {PER_GROUP}, each of {name}'s {items:,} items without a group is one."
            case facts.UnknownGroups(groups):
                return (
                    f"{PER_GROUP} leaves out {groups:,} {nouns.groups} of {site} that can't be "
                    f"called negative: their scored {nouns.items} are, but others lie outside the "
                    "label space, or are positive and left out."
                )
            case facts.FinalItemsSpared(within):
                place = "a validation set" if within == VALIDATION else self.sites[within]
                text = f"The {nouns.items} of {place} that are also in a final target"
                return f"{text} set no threshold."
            case facts.ThresholdSetHere(some):
                whose = f" of {comma_list(some)}, which have no validation items," if some else ""
                return f"The thresholds{whose} are set on {name}, {optimistic}"
            case facts.ThresholdOverlaps(models):
                return (
                    f"{site} shares {nouns.items} or {nouns.groups} with those on which the "
                    f"thresholds of {self.titled(models)} are set, {optimistic}"
                )
            case facts.NoThreshold(cells, set_on):
                return (
                    f"No threshold is set for {comma_list(map(cell_name, cells), 4)}, as {set_on} "
                    "has no predictions of that model, fold and seed. Such a model gets only AUROC "
                    "and average precision."
                )
            case facts.FewPositives(metric, level, set_on, count, needed):
                return (
                    f"A threshold rests on few {PROMISED_CLASS[metric]} patients or videos: "
                    f"{count:.0f} in {'some validation set' if set_on == VALIDATION else set_on}. "
                    f"It takes about {needed} to pin down a {metric} of {level:g}, so expect it to "
                    "miss that elsewhere."
                )
            case facts.FallsShort(metric, level, models, per_group):
                return (
                    f"At {site}, the {metric}{f' per {nouns.group}' * per_group} of "
                    f"{self.titled(models)} is clearly below the {level:g} that the threshold was "
                    "set for."
                )
        return None


def _wrong_order(fact: facts.WrongOrder) -> str:
    where = f"{comma_list(map(cell_name, fact.cells))} on {comma_list(fact.targets)}"
    measure = "AUROC" if fact.by_scores else "one-vs-rest balanced accuracy"
    figures = f"the mean {measure} of these classes is {fact.before:.2f}"
    if fact.example:
        figures = f"for {cell_name(fact.example[0])} on {fact.example[1]}, {figures}"
    if fact.before <= 1 - MIN_AUROC:
        figures += ", far below chance (0.5)"
    figures += f", and would be {fact.after:.2f}"
    if not fact.moves:
        return (
            f"The predictions of {where} seem to be reversed: {figures} if lower meant likelier. "
            "They are scored as given; check whether they come from distances or losses."
        )
    order = comma_list((f"'{given}' holds '{true}'" for given, true in fact.moves), MAX_MOVES)
    return (
        f"The classes of {where} seem to be in the wrong order: {figures} in the likely order, in "
        f"which {order}. The predictions are scored as given; check which column or label stands "
        "for which class."
    )
