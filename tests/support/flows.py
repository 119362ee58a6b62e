"""What must hold of every flow, and a study's flow without training."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from rankshift.analysis.evidence import Evidence, Model, Predictions, Target
from rankshift.config.params import load_params
from rankshift.errors import Faults
from rankshift.pipeline.kinds import KINDS
from rankshift.pipeline.planning.planner import Planner
from rankshift.pipeline.scoring import truth_columns
from rankshift.pipeline.stages.analyze import analyze_evidence
from rankshift.pipeline.stages.cohorts import with_cohorts
from rankshift.pipeline.study_plan import build_manifests


def steps(flow, role, name, fold=""):
    """Each as (step, items, groups), with None for what is unknown."""
    folds = flow["fold"].map(lambda fold: "" if pd.isna(fold) else str(fold).removesuffix(".0"))
    rows = flow[(flow["role"] == role) & (flow["name"] == name) & (folds == fold)]
    return [
        (row.step, *(None if pd.isna(n) else int(n) for n in (row.items, row.groups)))
        for row in rows.itertuples()
    ]


def by_hand(items, *rules, group="patient"):
    """The same, by a plain loop over `rules`: each a step, and a query for what stays."""

    def groups(rows):
        return len(set(rows[group].dropna()) - {""}) if group else 0

    found = [("listed", len(items), groups(items) or None)]
    for step, query in rules:
        stays = items.query(query)
        if len(stays) < len(items):
            lost = groups(items) - groups(stays) if groups(items.drop(stays.index)) else None
            found.append((step, len(items) - len(stays), lost))
        items = stays
    return [*found, ("used", len(items), groups(items) or None)]


def assert_adds_up(flow, counts):
    """At every step, and to the `counts` that the scores rest on."""
    assert len(flow)
    for _, rows in flow.groupby(["role", "name", "fold"], dropna=False):
        *chain, last = rows.itertuples()
        assert (chain[0].step in ("listed", "selected"), last.step) == (True, "used")
        assert last.items_left == chain[-1].items_left
        for before, row in pairwise(chain):
            assert np.isnan(row.items) or before.items_left - row.items == row.items_left
            groups = np.nan_to_num([before.groups_left, row.groups, row.groups_left])
            assert groups[0] - groups[1] == groups[2]
        if last.role in ("target", "videos"):
            (scored,) = counts[
                (counts["target"] == last.name) & (counts["space"] == last.detail)
            ].itertuples()
            assert last.items == scored.items
            assert last.partly_grouped or np.isnan(last.groups) or last.groups == scored.groups


def assert_study_adds_up(study):
    assert_adds_up(study.table("flow"), study.table("counts"))


def planned_without_media(study):
    faults = Faults()
    params = load_params(study.folder, faults)
    names = params.settings.datasets
    manifests = build_manifests(study.workspace, params, names, faults, read_media=False)
    planner = Planner(study.workspace, params, manifests, faults, KINDS)
    planner.resolve()
    faults.raise_any()
    return planner.study()


def results_of_a_guess(study, leaked=0):
    """The analysis of a study of classes, with random scores in place of its models'."""
    planned, parts, guesses = planned_without_media(study), {}, []
    for part in planned.parts:
        items = part.items.frame[truth_columns(planned, part)].query("label != ''")
        items["leaked"] = np.arange(len(items)) < leaked
        parts.setdefault(part.target, {})[part.name] = items.reset_index(drop=True)
        scores = np.random.default_rng(0).dirichlet(np.ones(len(part.items.labels)), len(items))
        guesses.append(
            Predictions("guess", part.target, part.name, part.items.labels, scores, part.name)
        )
    targets = [Target(name, own) for name, own in parts.items()]
    evidence = Evidence(targets, [Model("guess")], guesses, planned.spaces)
    return analyze_evidence(planned, with_cohorts(planned, evidence, replace(evidence, targets=[])))
