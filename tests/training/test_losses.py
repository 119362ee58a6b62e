from functools import partial

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from torch.nn.functional import cross_entropy, one_hot

from rankshift.config.recipes import Recipe
from rankshift.training.fit.recipe import Objective, item_losses, mixup

LOGITS = torch.randn(12, 4, generator=torch.Generator().manual_seed(0)) * 3
LABELS = torch.arange(12) % 4
WEIGHTS = torch.tensor([0.5, 1.0, 2.0, 4.0])


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("alpha", [0, 2])
@pytest.mark.parametrize("loss", ["cross_entropy", "focal"])
def test_the_loss_is_that_of_the_soft_labels(loss, alpha, smoothing):
    # With one-hot labels as the inputs, the mixed inputs are the soft labels.
    soft, targets = mixup(one_hot(LABELS).float(), LABELS, alpha, np.random.default_rng(0))
    assert (soft.max() < 1) == bool(alpha)
    objective = Objective(partial(item_losses, Recipe(loss=loss)), WEIGHTS, smoothing)
    expected = cross_entropy(LOGITS, soft, WEIGHTS, reduction="sum", label_smoothing=smoothing)
    if loss == "focal":
        shares, p = soft * (1 - smoothing) + smoothing / 4, LOGITS.softmax(1)
        expected = -(shares * WEIGHTS * (1 - p) ** 2 * p.log()).sum()
    torch.testing.assert_close(objective.total(LOGITS, targets), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss_code": "losses.asymmetric"}, "names no function"),
        ({"loss_code": "a.py:b", "loss": "focal"}, "takes the place of `loss`"),
        ({"mixup": 0.2, "batch_size": 4, "accumulate": 4}, "two items in each pass"),
    ],
)
def test_a_recipe_whose_keys_conflict_is_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        Recipe(**settings)
