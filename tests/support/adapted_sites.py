"""Made-up sites at which adapting has something to gain."""

import numpy as np
from scipy.special import softmax

from support.unlabelled_sites import CLASSES, draw_site, scores_table


def shifted_site(bias=(2, 0, -1), skills=(2, 2, 1), classes=CLASSES, **more):
    """As `draw_site`, with models that all favour some classes."""
    site = draw_site(skills, classes=classes, **more)
    for name, table in site.predictions.items():
        scores = softmax(np.log(table[list(classes)].to_numpy()) + bias, axis=1)
        site.predictions[name] = scores_table(table["item"], scores, classes)
    return site


def keywords(site, answers=100):
    """For `adapt`, with the first items as a random sample."""
    return {
        "predictions": site.predictions,
        "answers": site.truth[["item", "label"]].head(answers),
        "items": site.truth[["item", "patient"]],
        "group": "patient",
        "no_figures": True,
    }
