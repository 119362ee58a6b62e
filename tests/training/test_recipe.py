import numpy as np
import pytest
import torch
from pydantic import ValidationError
from sklearn.utils.class_weight import compute_class_weight

from rankshift.config.recipes import Recipe, Tuning
from rankshift.training.fit.recipe import class_weights, draw_batches, item_losses, learning_rate

LOGITS = torch.randn(50, 4, generator=torch.Generator().manual_seed(0)) * 3
LABELS = torch.arange(50) % 4


def test_focal_loss_at_gamma_zero_is_cross_entropy():
    found = item_losses(Recipe(loss="focal", focal_gamma=0), LOGITS, LABELS)
    assert torch.equal(found, torch.nn.functional.cross_entropy(LOGITS, LABELS, reduction="none"))


def test_focal_loss_follows_its_definition():
    right = LOGITS.double().softmax(1)[torch.arange(50), LABELS]
    found = item_losses(Recipe(loss="focal"), LOGITS, LABELS)
    np.testing.assert_allclose(found, -((1 - right) ** 2) * right.log(), atol=1e-5)


def test_focal_loss_has_a_gradient_where_the_model_is_certain():
    logits = torch.tensor([[200.0, 0.0]], requires_grad=True)
    item_losses(Recipe(loss="focal", focal_gamma=0.5), logits, torch.tensor([0])).sum().backward()
    assert logits.grad.isfinite().all()


def test_inverse_frequency_sampling_draws_the_classes_evenly():
    labels = np.repeat([0, 1, 3], [27_000, 2_900, 100])
    batches = draw_batches(Recipe(sampling="inverse_frequency"), labels, np.random.default_rng(0))
    drawn = np.bincount(labels[np.concatenate(batches)])
    assert drawn.sum() == len(labels)
    np.testing.assert_allclose(drawn / len(labels), [1 / 3, 1 / 3, 0, 1 / 3], atol=0.01)


@pytest.mark.parametrize(
    ("items", "size", "expected"),
    [(8, 4, [4, 4]), (9, 4, [4, 5]), (10, 4, [4, 4, 2]), (1, 4, [1]), (3, 1, [1, 1, 1])],
)
def test_shuffling_uses_every_item_once(items, size, expected):
    batches = draw_batches(Recipe(batch_size=size), np.zeros(items, int), np.random.default_rng(0))
    assert [len(batch) for batch in batches] == expected
    assert sorted(np.concatenate(batches)) == list(range(items))


def test_class_weights_are_scikit_learns_balanced_ones():
    labels = np.repeat([0, 1, 3], [10, 5, 1])
    expected = compute_class_weight("balanced", classes=np.array([0, 1, 3]), y=labels)
    found = class_weights(Recipe(class_weights=True), np.bincount(labels))
    np.testing.assert_allclose(found, np.insert(expected, 2, 0), rtol=1e-6)


def test_step_decay_is_torchs_and_counts_from_the_end_of_the_head_epochs():
    recipe = Recipe(epochs=30, head_epochs=10, head_lr=1e-3, lr=7e-4, schedule="step")
    optimizer = torch.optim.SGD([torch.zeros(1)], 7e-4)
    decay, expected = torch.optim.lr_scheduler.StepLR(optimizer, 5, 0.3), [1e-3] * 10
    for _ in range(20):
        expected += decay.get_last_lr()
        optimizer.step()
        decay.step()
    for step in (0, 6):
        assert [learning_rate(recipe, n, step, 7) for n in range(1, 31)] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"lr": {"low": 0, "high": 1}}, "greater than 0"),
        ({"epochs": {"low": 1.5, "high": 4}}, "can't be 1.5"),
        ({"optimizer": {"choices": ["adam", "lion"]}}, "can't be 'lion'"),
        ({"geometric": {"low": 0, "high": 1}}, "Give it `choices`"),
    ],
)
def test_a_search_space_holds_only_values_that_a_recipe_takes(space, message):
    with pytest.raises(ValidationError, match=message):
        Tuning(space=space)
