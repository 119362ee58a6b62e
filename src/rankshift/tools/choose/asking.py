"""Draws the items whose labels tell the most about the models' scores."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from rankshift.stats.sampling import (
    inclusion_probabilities,
    pivotal_sample,
    spreading_order,
)
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.vote import log_vote
from rankshift.tools.choose.answers import labelled_items
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.sample_estimates import impute
from rankshift.tools.choose.scoring import SoftLabels, projection, score_and_gradient
from rankshift.tools.choose.vote import Vote

UNIFORM_SHARE = 0.3  # of the draws, so that an error that all models share is found too
ENOUGH_TO_CALIBRATE = 10


def item_values(
    pool: Pool, vote: Vote, metric: str, request: Request, answers: Mapping[str, str]
) -> Floats:
    """How much each item's label is expected to move the scores: shape (items,), summing to 1."""
    labelled = labelled_items(answers, request, pool) if answers else None
    if labelled is not None and len(labelled.rows) >= ENOUGH_TO_CALIBRATE:
        expected = [part.expected for part in impute(vote, labelled).questions()]
    else:
        expected = [softmax(2 * log_vote(its.mean), axis=1) for its in vote.questions()]

    def variances_of(name: str) -> Floats:
        pairs = zip(pool.questions(name), expected, strict=True)
        return np.asarray(sum(_variances(*question, its) for question, its in pairs))

    # Macro F1 as well, since it needs every class, and other metrics are estimated too.
    variances = [*map(variances_of, dict.fromkeys([metric, "macro_f1"]))]
    values = np.sqrt(sum(v / v.sum() for v in variances if v.any()) + np.full(pool.size, 1e-300))
    if pool.has_groups:  # A long video's frames are alike, so it gets less than its share.
        by_group = np.bincount(pool.groups, values)
        values /= np.sqrt(np.maximum(by_group / by_group.mean(), 1))[pool.groups]
    return (1 - UNIFORM_SHARE) * values / values.sum() + UNIFORM_SHARE / pool.size


def _variances(pool: Pool, metric: str, expected: Floats) -> Floats:
    """Of the scores under each item's uncertain label, summed over the models."""
    if expected.shape[1] > len(pool.classes):  # some answers lie outside the classes
        expected = expected[:, : len(pool.classes)]
        expected = expected / expected.sum(axis=1, keepdims=True)
    labels = SoftLabels(expected @ projection(pool, metric))
    total = np.zeros(pool.size)
    for model in pool.models:
        gradient = score_and_gradient(pool, model, metric, [labels])[1]
        weighted = gradient * labels.values
        total += np.einsum("ic,ic->i", weighted, gradient) - weighted.sum(axis=1) ** 2
    return total.clip(0)


def draw_round(
    pool: Pool, strata: Ints, values: Floats, request: Request, count: int, seed: int
) -> Request:
    """The request with `count` more items, or with all that are left."""
    is_left = np.ones(pool.size, np.bool_)
    is_left[request.asked] = False
    drawing = np.zeros(pool.size)
    drawing[is_left] = inclusion_probabilities(values[is_left], count)
    round_number = request.chances.shape[1]
    random = np.random.default_rng([seed, round_number])
    order = spreading_order(strata, pool.groups, values, random)
    drawn = random.permutation(pivotal_sample(drawing, order[is_left[order]], random))
    # An item that is taken already would have had the chance of any other of its value.
    uncertain = is_left & (drawing < 1)
    scale = drawing[uncertain].sum() / values[uncertain].sum() if uncertain.any() else np.inf
    if_left = np.where(is_left, drawing, np.minimum(values * scale, 1))
    chances = if_left * (1 - request.chances.sum(axis=1)).clip(0)
    return replace(
        request,
        chances=np.column_stack([request.chances, chances]),
        asked=np.append(request.asked, drawn),
        rounds=np.append(request.rounds, np.full(len(drawn), round_number)),
    )
