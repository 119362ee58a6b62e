"""A made-up study that fills every part of the report."""

from dataclasses import replace

import numpy as np

from rankshift.analysis.evidence import Evidence, Model, Target
from rankshift.config.analysis import Options
from rankshift.config.data import Space
from rankshift.datasets.spaces import build_space
from support.generated_evidence import analyze, items, predict

CLASSES = ("Angioectasia", "Bleeding", "Erosion", "Foreign Body", "Lymphangiectasia", "Normal")
FAMILIES = ("ResNet", "ConvNeXt-Base", "ViT", "CAFormer-S18, LP-FT, weighted sampling, geometric")
TARGETS = ("Held-out folds", "University hospital, second capsule", "Site C", "Site D", "Site E")


def model_names(number):
    return tuple(f"{FAMILIES[index % 4]} {index + 1}" for index in range(number))


def study(
    models, classes=CLASSES, targets=TARGETS[:3], resamples=100, spaces=False, seeds="01", **options
):
    random = np.random.default_rng(1)
    general = random.uniform(0.8, 2.4, len(models))
    sites, cells = [], []
    for index, title in enumerate(targets):
        name = f"t{index}"
        table = items(name, groups=24, size=18 + 6 * index, classes=classes)
        table["sex"] = np.where(table["group"].str[1:].astype(int) % 2, "female", "male")
        table["leaked"] = (index == 1) & table["group"].isin(["p0", "p1", "p2"])
        if spaces and index == 2:
            table = table[table["label"] != classes[0]].reset_index(drop=True)
        held_out_of = None if index else "clinic"
        sites.append(Target(name, {"": table}, title, final=index == 2, held_out_of=held_out_of))
        for model, skill in enumerate(general + random.normal(0, 0.25, len(models)) - 0.2 * index):
            cells += [
                predict(table, f"m{model}", name, skill, random, "", classes, fold=fold, seed=seed)
                for fold in "01"
                for seed in seeds
            ]
    sizes = np.round(10 ** random.uniform(6.8, 8.4, len(models))).astype(int)
    ranked = [Model(f"m{i}", title, "clinic", sizes[i]) for i, title in enumerate(models)]
    evidence = Evidence(sites, ranked, cells, synthetic=True)
    if spaces:
        shared = build_space("shared", Space(classes=list(classes[:-1]), ignore=classes[-1]), "")
        evidence = replace(evidence, spaces=[shared])
    return analyze(evidence, Options(resamples=resamples, subgroups=("sex",), **options))
