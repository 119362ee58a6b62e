"""How often the warning about the order of classes fires on simulated models.

    python benchmarks/class_order.py [MODELS]

Each model draws its number of classes (2 to 23), items (8 to 5,000), class balance (equal to
about 1 in 500) and groups (none, or about 20 items each, which share most of their noise).
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import sys

import numpy as np
from scipy.special import softmax

from rankshift.stats.reordering import find_reordering

# The lead of the true class's logit over the noise, and whether the columns are rotated.
KINDS = {
    "random": (0.0, False),
    "weak": (0.5, False),
    "good": (3.0, False),
    "good, rotated": (3.0, True),
}
SIZES = (8, 20, 50, 200, 1000, 5000)


def fires(skill: float, rotated: bool, items: int, random: np.random.Generator) -> bool:
    classes = random.choice([2, 2, 3, 5, 10, 23])
    prevalence = softmax(random.choice([0, 3, 6]) * np.linspace(0, 1, classes))
    groups = np.arange(items) // random.choice([1, 20])
    truth = random.choice(classes, items, p=prevalence)
    per_lesion = random.normal(size=(groups[-1] + 1, classes, classes))[groups, truth]
    logits = skill * np.eye(classes)[truth] + 0.9 * per_lesion
    logits += 0.4 * random.normal(size=logits.shape) + random.choice([0, 1]) * np.log(prevalence)
    scores = np.roll(softmax(logits, axis=1), int(rotated), axis=1)
    top = np.eye(classes)[scores.argmax(axis=1)]
    return any(find_reordering(truth, given, groups) for given in (scores, top))


if __name__ == "__main__":
    models = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print(f"Warnings per {models:,} models, by items\n{'':14}", *(f"{n:6}" for n in SIZES))
    for name, kind in KINDS.items():
        random = np.random.default_rng(0)
        counts = (sum(fires(*kind, items, random) for _ in range(models)) for items in SIZES)
        print(f"{name:14}", *(f"{count:6}" for count in counts), flush=True)
