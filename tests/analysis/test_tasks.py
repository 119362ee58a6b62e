from dataclasses import fields

import pytest
from sklearn.metrics import accuracy_score
from support.generated_evidence import CLASSES, analyze, evidence, one, pick

from rankshift.analysis.description import add_counts
from rankshift.analysis.tasks import ALL_FORMULAS, TASKS
from rankshift.analysis.tasks.classes.views import ClassView
from rankshift.analysis.tasks.protocol import Task
from rankshift.config.analysis import Options
from rankshift.stats.metrics import ClassTerms, Formula

HITS = {"hits": Formula(lambda m: ClassTerms(m.tally.tp, m.total), macro=False, chance=0.25)}


class HitsView(ClassView):
    task, space_name, formulas = "hits", "hit-or-miss", HITS


class HitsTask(Task):
    formulas = HITS

    def views(self, tables, evidence, earlier, options):
        views = [HitsView(**{f.name: getattr(v, f.name) for f in fields(v)}) for v in earlier]
        for view in views:
            add_counts(tables, view)
        return views

    def chance_metric(self, metric):
        return metric


@pytest.mark.slow
def test_a_new_task_gets_scores_regret_and_a_verdict(monkeypatch):
    monkeypatch.setitem(TASKS, "hits", HitsTask())
    monkeypatch.setitem(ALL_FORMULAS, "hits", HITS["hits"])
    given = evidence({"home": {"m": 3, "n": 1}, "away": {"m": 1, "n": 3}})
    results = analyze(given, Options(resamples=20))
    truth = given.targets[0].parts[""]["label"].map(CLASSES.index)
    score = one(results.scores, space="hit-or-miss", target="home", model="m")
    assert score["value"] == pytest.approx(
        accuracy_score(truth, given.predictions[0].scores.argmax(axis=1))
    )
    assert score["low"] < score["value"] < score["high"]
    assert one(results.selection, metric="hits", selected_on="home", evaluated_on="away")["regret"]
    verdicts = pick(results.verdict_by_metric, metric="hits", choice="home")
    assert list(verdicts["status"]) == ["holds", "fails"]
