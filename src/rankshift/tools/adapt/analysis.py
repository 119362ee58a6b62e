"""From a site, with or without answers, to an adapter and the tables."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from rankshift.analysis.acceptance import judge_requirements, no_bounds
from rankshift.analysis.adapting.adapter import Adapter
from rankshift.analysis.decision_rule import Rule
from rankshift.analysis.facts import Caveat, Reason
from rankshift.columns.options import ColumnOptions
from rankshift.predictions.adapted import ADAPTED_ON
from rankshift.report.wording import note_text
from rankshift.report.words import Nouns
from rankshift.stats.tallies import Mask
from rankshift.tools.adapt import caveats
from rankshift.tools.adapt.checks import (
    MIN_GROUPS,
    check_answers,
    check_question,
    check_review,
    sample_caveats,
)
from rankshift.tools.adapt.options import AdaptOptions
from rankshift.tools.adapt.reading import Site
from rankshift.tools.adapt.results import ADAPTED, COLUMNS, Adaptation
from rankshift.tools.adapt.saved import ModelForm, SavedAdapter, SavedSpace
from rankshift.tools.adapt.scoring import Calls
from rankshift.tools.adapt.with_findings import FindingsFitting
from rankshift.tools.adapt.with_labels import Fitting
from rankshift.tools.adapt.with_review import MIN_CONFIRMED, Withdrawing
from rankshift.tools.adapt.without_labels import Matching
from rankshift.tools.choose.finding_scores import weakest_bounds
from rankshift.tools.choose.reading import own_rule
from rankshift.tools.choose.reviews import Review
from rankshift.tools.choose.scoring import is_for_each_finding

# Of `ColumnOptions`, those that say how to read prediction files.
READING = (
    *("item_column", "prediction_column", "model_column", "class_order", "scores"),
    *("positive", "negative", "by_position"),
)


def adapt_by_answers(site: Site, options: AdaptOptions, home: Site | None = None) -> Adaptation:
    check_question(site, options)
    check_answers(site)
    pool = site.pool
    fitting = (FindingsFitting if pool.of_findings else Fitting)(site, options)
    saved = _saved(site, options, fitting.adapter, fitting.rule)
    plain, scorer = fitting.choice.plain.models[0], fitting.scorer
    probabilities, decisions = saved.tables(pool, fitting.probabilities)
    is_used = np.isin(pool.groups, pool.groups[site.answers.rows])
    gain = fitting.gain()
    tables = {
        "gain": gain,
        "classes": fitting.classes(),
        "findings": fitting.findings(),
        "models": fitting.models(),
        "more_labels": fitting.more_labels(),
        "decisions": decisions.assign(**{ADAPTED_ON: is_used}),
        "held_out": saved.labelled(pool, fitting.after.decisions),
    }
    if options.request is None:
        others = np.setdiff1d(np.arange(pool.size), site.labelled.rows)
        more = np.random.default_rng(options.seed).permutation(others)[: len(site.answers.rows)]
        tables["to_label"] = pd.DataFrame({"item": pool.items.iloc[more], "label": ""})
    if review := site.review:
        tables["reviewed"] = _reviewed(
            site,
            review,
            plain,
            *(_calls_of(site, review, c) for c in (fitting.before, fitting.after)),
        )
    if home is not None:
        there = saved.probabilities(home.pool)
        tables["home"] = fitting.at_home(home, Calls(saved.decide(there), there))
    if fitting.promises:
        tables["threshold"] = fitting.threshold_table()

    is_plain = saved.adapter.method == "plain" and saved.rule is None
    name = plain if is_plain else ADAPTED

    def bounds(_: str, metric: str, tail: float) -> pd.DataFrame:
        found = scorer.estimates(metric, [fitting.after])
        if is_for_each_finding(pool, metric):
            table = weakest_bounds([name], pool.classes, found, tail)
            return table.assign(note=table["note"].map(note_text).where(table["low"].isna(), ""))
        if found.unreliable[0]:
            reason = Reason.TOO_FEW_ANSWERS if found.missing_answers else Reason.THIN_ANSWERS
            return no_bounds([name], note_text(reason)).assign(value=found.value)
        low, high = found.interval(tail)
        return pd.DataFrame({"value": found.value, "low": low, "high": high, "note": ""}, [name])

    tables["acceptance"] = judge_requirements(options.good_enough, [pool.name], [name], bounds)
    facts, groups = [*fitting.lacks()], site.answered_groups * pool.has_groups
    if options.request is None:
        facts += sample_caveats(site, scorer.vote)
    if gain["unreliable"].iloc[0]:
        facts.append(caveats.ThinAnswers(len(site.answers.rows), groups))
    facts += [*site.caveats, *(home.caveats if home else ())]
    return _adaptation(site, saved, plain, probabilities, tables, facts)


def adapt_by_prevalence(site: Site, options: AdaptOptions, home: Site) -> Adaptation:
    assert options.sensitivity and options.prevalence
    check_question(site, options)
    matching = Matching(site, home, options.sensitivity, options.prevalence)
    model, threshold = matching.model, matching.threshold(options.prevalence)
    rule = site.classes.rule(threshold, f"a prevalence of {options.prevalence:g}")
    saved = _saved(site, options, Adapter((model,), site.classes.names), rule)
    probabilities, decisions = saved.tables(site.pool, saved.probabilities(site.pool))
    before = matching.at_home(model)[0]
    flagged = matching.flagged(threshold), before, matching.flagged(before)
    tables = {
        "gain": pd.DataFrame({"metric": ["sensitivity", "specificity"]}).reindex(
            columns=COLUMNS["gain"]
        ),
        "threshold": pd.DataFrame([(threshold, options.sensitivity, np.nan, 0, *flagged, "")]),
        "prevalence": matching.by_prevalence(),
        "decisions": decisions.assign(**{ADAPTED_ON: False}),
        "acceptance": _unknown(site, options, ADAPTED),
    }
    return _adaptation(site, saved, model, probabilities, tables, [*site.caveats, *home.caveats])


def adapt_by_review(site: Site, options: AdaptOptions) -> Adaptation:
    assert site.review is not None
    check_review(options)
    fitting, pool = Withdrawing(site, site.review, own_rule(options.predictions)), site.pool
    saved = _saved(site, options, fitting.adapter, None)
    probabilities, decisions = saved.tables(pool, saved.probabilities(pool))
    name = fitting.model if fitting.adapter.method == "plain" else ADAPTED
    is_used = np.isin(pool.groups, pool.groups[site.review.rows])
    tables = {
        "gain": pd.DataFrame({"metric": [options.metric]}).reindex(columns=COLUMNS["gain"]),
        "reviewed": _reviewed(site, site.review, fitting.model, fitting.before, fitting.after),
        "decisions": decisions.assign(**{ADAPTED_ON: is_used}),
        "acceptance": _unknown(site, options, name),
    }
    names, facts = site.classes.names, list(site.caveats)
    if few := [names[label] for label in sorted({*fitting.labels} - {*fitting.learnable})]:
        facts.append(caveats.FewConfirmed(few, MIN_CONFIRMED, MIN_GROUPS))
    return _adaptation(site, saved, fitting.model, probabilities, tables, facts)


def _calls_of(site: Site, review: Review, calls: Calls) -> Mask:
    """Whether each reviewed event's best frame is called what was flagged."""
    if site.pool.of_findings:
        return np.asarray(calls.decisions[review.rows, review.flagged] == 1)
    return np.asarray(calls.decisions[review.rows] == site.classes.columns[review.flagged])


def _reviewed(site: Site, review: Review, plain: str, before: Mask, after: Mask) -> pd.DataFrame:
    pairs = (plain, before), (ADAPTED, after)
    return pd.concat([review.counts(site.pool.classes, *pair) for pair in pairs])


def _unknown(site: Site, options: AdaptOptions, model: str) -> pd.DataFrame:
    """The table `acceptance`, without a sample of labels."""
    bounds = no_bounds([model], note_text(Reason.NO_LABELS))
    return judge_requirements(options.good_enough, [site.pool.name], [model], lambda *_: bounds)


def _saved(site: Site, options: AdaptOptions, adapter: Adapter, rule: Rule | None) -> SavedAdapter:
    forms = {model: ModelForm.of(site.pool, model) for model in site.pool.models}
    given, usual = asdict(options.columns), asdict(ColumnOptions())
    columns = {name: given[name] for name in READING if given[name] != usual[name]}
    space = SavedSpace.of(options.space) if options.space else None
    columns |= {"findings": True} if site.pool.of_findings else {}
    return SavedAdapter(adapter, rule, site.classes, forms, space, columns, adapter.format)


def _adaptation(
    site: Site,
    saved: SavedAdapter,
    plain: str,
    probabilities: pd.DataFrame,
    tables: Mapping[str, pd.DataFrame],
    facts: Iterable[Caveat],
) -> Adaptation:
    """The `tables` have their columns in the order of `COLUMNS`, under any names."""
    acceptance = tables["acceptance"]
    tables = {**tables, "acceptance": acceptance.assign(finding=acceptance.get("finding", ""))}
    named = {
        name: table.set_axis(COLUMNS[name], axis=1).reset_index(drop=True)
        for name, table in tables.items()
        if len(table)
    }
    sentences = caveats.AdaptSentences(Nouns(site.group), {}, {}).table(facts)
    return Adaptation(
        adapter=saved,
        plain=plain,
        items=site.pool.size,
        groups=site.answered_groups * site.pool.has_groups,
        labels=len(site.answers.rows),
        group_name=site.group,
        probabilities=probabilities,
        caveats=sentences[COLUMNS["caveats"]],
        **named,
    )
