from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from support.training_jobs import media_of, run, small_job, write_clip, write_code
from torch.nn.functional import binary_cross_entropy_with_logits as binary_cross_entropy

from rankshift.config.recipes import Recipe
from rankshift.errors import InputError
from rankshift.training.checkpoints.checkpoint import read_card
from rankshift.training.fit.balance import drawing_chances
from rankshift.training.fit.findings_objective import FindingsObjective
from rankshift.training.fit.job import Examples, SequenceHead
from rankshift.training.fit.recipe import mixup
from rankshift.training.fit.resume import job_fingerprint
from rankshift.training.fit.sigmoid_regression import fit_findings, fit_sigmoids
from rankshift.training.inference.prediction import predict
from rankshift.training.runtime.devices import Device
from rankshift.training.study_code.calling import check_recipe_code

CPU = Device("cpu", "float32")
FINDINGS = ("not blue", "red")


def drawn(items=300, seed=0):
    """Features, and marks of three findings, of which a tenth are unscored."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(items, 6))
    marks = (features[:, :3] + random.normal(size=(items, 3)) > [0, 1.5, 2.5]).astype(np.float32)
    return features, np.where(random.random(marks.shape) < 0.1, np.nan, marks).astype(np.float32)


def with_marks(examples):
    labels = pd.Series(examples.labels)
    marks = pd.DataFrame({"red": labels == "red", "not blue": labels != "blue"}, dtype=float)
    marks.loc[0, "red"] = np.nan
    return replace(examples, marks=marks)


def findings_job(folder, **recipe):
    job = small_job(folder, **recipe)
    subsets = {"train": with_marks(job.train), "validation": with_marks(job.validation)}
    return replace(job, classes=FINDINGS, **subsets)


@pytest.mark.parametrize("balance", [0, 0.5, 1])
def test_the_loss_is_pytorchs_with_pos_weight_over_the_scored_marks(balance):
    features, marks = drawn()
    logits, truth = torch.tensor(features[:, :3], requires_grad=True), torch.tensor(marks)
    objective = FindingsObjective.of(Recipe(finding_balance=balance), marks, None, CPU)
    (total := objective.total(logits, [(1.0, truth)])).backward()
    expected = 0
    for column in range(3):
        scored = ~truth[:, column].isnan()
        known, given = truth[scored, column], logits[scored, column].float()
        weight = ((known == 0).sum() / known.sum()) ** balance
        expected += binary_cross_entropy(given, known, pos_weight=weight, reduction="sum")
    assert total.item() == pytest.approx(expected.item(), 1e-5)
    assert ((logits.grad == 0) == truth.isnan()).all()


def test_smoothing_leaves_the_negatives_of_a_rare_finding_near_zero():
    marks = np.eye(100, 1, dtype=np.float32)
    objective = FindingsObjective.of(Recipe(label_smoothing=0.1), marks, None, CPU)
    logit = torch.logit(torch.tensor([[0.05]])).requires_grad_()
    objective.total(logit, [(1.0, torch.zeros(1, 1))]).backward()
    assert logit.grad.item() == pytest.approx(0, abs=1e-6)


def test_mixup_blends_the_marks_of_the_items_that_it_blends():
    marks = torch.eye(4)[:, :3]
    mixed, targets = mixup(marks, marks, 1.0, np.random.default_rng(0))
    assert torch.allclose(mixed, sum(share * blended for share, blended in targets))


def test_sampling_by_frequency_and_the_weights_balance_a_finding_only_once():
    marks = np.array([[1]] * 2 + [[0]] * 18, np.float32)
    assert drawing_chances(marks)[:2].sum() == pytest.approx(0.5)
    objective = FindingsObjective.of(Recipe(sampling="inverse_frequency"), marks, None, CPU)
    assert objective.positive_weights.item() == pytest.approx(1)


def test_each_sigmoid_is_scikit_learns_regression_on_its_scored_items():
    features, marks = drawn()
    marks = np.column_stack([marks, np.zeros(len(marks)), np.ones(len(marks))])
    weights = np.random.default_rng(0).uniform(0.5, 3, marks.shape)
    fitted = fit_sigmoids(features, marks, weights, 0.1, tolerance=1e-8)
    for column in range(3):
        rows = ~np.isnan(marks[:, column])
        model = LogisticRegression(C=0.1, tol=1e-10)
        model.fit(features[rows], marks[rows, column], weights[rows, column])
        found = fitted.logits(features)[:, column]
        assert found == pytest.approx(model.decision_function(features), abs=1e-3)
    assert (fitted.logits(features)[:, 3:] * [-1, 1] > 100).all()


def test_a_probe_calls_a_rare_finding_at_one_half():
    (features, marks), (new, truth) = drawn(), drawn(3000, seed=1)
    head = fit_findings(
        features.astype(np.float32), marks, [str(n % 30) for n in range(300)]
    ).arrays
    logits = (new - head["mean"]) / head["std"] @ head["weight"].T + head["bias"]
    rare = truth[:, 2]
    assert np.nanmean(rare) < 0.05
    assert (logits[rare == 1, 2] >= 0).mean() > 0.6 > 0.3 > (logits[rare == 0, 2] >= 0).mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [{}, {"loss": "focal", "mixup": 0.2, "sampling": "inverse_frequency", "accumulate": 2}],
)
def test_a_network_learns_two_findings_of_one_image(tmp_path, recipe):
    job = findings_job(tmp_path, epochs=8, lr=1e-2, **recipe)
    checkpoint, outcome = run(job, tmp_path)
    assert (read_card(checkpoint).of_findings, read_card(checkpoint).support) == (True, (16, 7))
    scores, truth = predict(checkpoint, job.validation.media, None), job.validation.marks
    assert (scores[1:3].sum(axis=1) > 1).all()  # red images have both
    pairs = [(truth["not blue"], scores[:, 0]), (truth["red"][1:], scores[1:, 1])]
    reported = outcome.history[-1].metrics
    assert reported["val_mauroc"] == np.mean([metrics.roc_auc_score(*p) for p in pairs]) > 0.9
    loss = metrics.log_loss(*map(np.concatenate, zip(*pairs, strict=True)))
    assert reported["val_loss"] == pytest.approx(loss, abs=1e-4)


@pytest.mark.slow
def test_a_sequence_head_scores_findings_of_clips(tmp_path):
    job = findings_job(tmp_path, epochs=1)
    encoder, _ = run(job, tmp_path)
    colours = np.array([[200, 0, 0], [0, 200, 0], [0, 0, 200], [200, 0, 0]], np.uint8)
    clips = [
        write_clip(tmp_path / f"{n}.mp4", [np.tile(colour + n, (32, 32, 1))] * 3)
        for n, colour in enumerate(colours)
    ]
    items = with_marks(Examples(media_of(clips), ("red", "green", "blue", "red")))
    head, recipe = SequenceHead("gru", encoder, 3, 8, 1), Recipe(epochs=30, lr=3e-2)
    job = replace(job, network=head, recipe=recipe, train=items, validation=None)
    called = predict(run(job, tmp_path, "head")[0], items.media, None) >= 0.5
    assert called[1:].tolist() == [[True, False], [False, False], [True, True]]


def test_a_job_with_another_unscored_mark_does_not_resume(tmp_path):
    job = findings_job(tmp_path)
    other = replace(job, train=replace(job.train, marks=job.train.marks.fillna(0)))
    assert job_fingerprint(job) != job_fingerprint(other)


def test_a_studys_loss_must_leave_room_to_mask_marks(tmp_path):
    source = "def build(logits, labels):\n    return ((logits - labels) ** 2)"
    recipe = Recipe(loss_code="mine.py:build")
    check_recipe_code(recipe, [write_code(tmp_path, source)], 3, 8, of_findings=True)
    with pytest.raises(InputError, match="a loss per item and finding"):
        check_recipe_code(recipe, [write_code(tmp_path, source + ".mean()")], 3, 8, True)
