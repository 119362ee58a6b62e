"""Small made-up targets and predictions for the analysis's tests."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from rankshift.analysis import run
from rankshift.analysis.evidence import Evidence, Model, Predictions, Target
from rankshift.report.wording import in_words

CLASSES = ("a", "b", "c", "d")


def analyze(given, options):
    return in_words(run.analyze(given, options))


def items(dataset, groups=12, size=16, classes=CLASSES, first=0):
    rows = np.arange(groups * size)
    return pd.DataFrame(
        {
            "item": [f"{dataset}-{first}-{row}.jpg" for row in rows],
            "label": [classes[row % len(classes)] for row in rows],
            "dataset": dataset,
            "group": [f"p{first + row // size}" for row in rows],
        }
    )


def predict(table, model, target, skill, random, part="", classes=CLASSES, **more):
    truth = table["label"].to_numpy()[:, None] == np.array(classes, dtype=object)
    scores = softmax(skill * truth + random.normal(size=truth.shape), axis=1)
    return Predictions(model, target, part, tuple(classes), scores, **more)


def evidence(skills, folds=("",), seeds=("",), tables=None, targets=None, **more):
    """`skills[target][model]` is how far a model's true logit stands above the noise."""
    random = np.random.default_rng(0)
    tables = {name: items(name) for name in skills} | (tables or {})
    return Evidence(
        [Target(name, {"": tables[name]}, **(targets or {}).get(name, {})) for name in skills],
        [
            Model(name)
            for name in dict.fromkeys(m for by_model in skills.values() for m in by_model)
        ],
        [
            predict(tables[target], model, target, skill, random, fold=fold, seed=seed)
            for target, by_model in skills.items()
            for model, skill in by_model.items()
            for fold in folds
            for seed in seeds
        ],
        **more,
    )


def pick(table, **values):
    """The rows with these values."""
    for column, value in values.items():
        table = table[table[column] == value]
    return table


def one(table, **values):
    (row,) = pick(table, **values).to_dict("records")
    return row
