import json

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score

from rankshift.analysis.adapting.adapter import Adapter
from rankshift.analysis.adapting.cross_fitting import Answers, cross_fit
from rankshift.analysis.adapting.pooler import Pooler
from rankshift.errors import InputError
from rankshift.stats.goals import Goal

ITEMS = 600


def site(skills, bias=(0, 0, 0), metric="macro_f1", max_models=None):
    random = np.random.default_rng(0)
    truth = random.choice(3, ITEMS, p=[0.6, 0.3, 0.1])
    logits = random.normal(size=(len(skills), ITEMS, 3)) + bias
    scores = softmax(logits + np.multiply.outer(skills, np.eye(3)[truth]), axis=2)
    rows, names = np.arange(0, ITEMS, 6), list(map(str, range(len(skills))))
    groups, goal = np.arange(ITEMS) // 20, Goal(metric)
    pooler = Pooler.of(names, "abc", lambda r: scores[:, r], groups, rows, goal, max_models)
    return pooler, Answers.random(rows, truth[rows]), truth


def test_no_fit_sees_an_answer_of_the_patient_whom_it_decides_for():
    groups = np.random.default_rng(0).integers(30, size=200)
    answers = Answers.random(np.arange(40), np.arange(40) % 3)
    crossed = cross_fit(lambda some: groups[some.rows], answers, groups)
    assert not crossed.predict(lambda seen, rows: np.isin(groups[rows], seen)).any()
    assert crossed.predict(lambda _, rows: rows).tolist() == list(range(200))
    assert sum(map(len, crossed.fits)) == 9 * 40


@pytest.mark.parametrize("metric", ["macro_f1", "mauroc"])
def test_biased_models_are_pooled_and_corrected(metric):
    pooler, answers, truth = site([1.5, 1.5, 1.5, 0], bias=(-1, 0, 2), metric=metric)
    adapter = pooler.fit(answers)
    calls = adapter.tilted(adapter.probabilities(pooler.members(adapter))).argmax(axis=1)
    assert set(adapter.models[:3]) == {"0", "1", "2"}
    assert max(f1_score(truth, own, average="macro") for own in pooler.calls) < 0.4
    assert f1_score(truth, calls, average="macro") > 0.85


def test_a_model_that_cannot_be_improved_stays_as_it_is():
    pooler, answers, _ = site([0, 12, 1])
    adapter = pooler.fit(answers)
    assert (adapter.method, adapter.models) == ("plain", ("1",))
    assert (adapter.tilted(adapter.probabilities([pooler.probabilities[1]]))) == pytest.approx(
        pooler.probabilities[1]
    )


def test_a_limit_keeps_the_most_useful_models():
    pooler, answers, _ = site([0.5, 2, 0.5, 2, 0.5], max_models=2)
    assert set(pooler.fit(answers).models) == {"1", "3"}


def test_an_adapter_survives_json_and_a_damaged_one_is_refused():
    adapter = Adapter(("m", "n"), ("a", "b"), "all", (0.1, 1 / 3), (0.0, 1.0), (1.0, 2.0))
    content = json.loads(json.dumps(adapter.to_json()))
    assert Adapter.from_json(content, "file") == adapter
    for damage in ({"weights": [1]}, {"factors": [1, 0]}, {"method": "x"}):
        with pytest.raises(InputError, match="no whole adapter"):
            Adapter.from_json(content | damage, "file")
    with pytest.raises(InputError, match="version 99"):
        Adapter.from_json(content | {"format": 99}, "file")
