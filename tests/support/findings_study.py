"""A study of several findings that runs in seconds. Each finding brightens one colour."""

import numpy as np
import pandas as pd
from PIL import Image

FINDINGS = ["blood", "bubbles", "ulcer"]
AT_SOUTH = {"blood": "Fresh blood", "bubbles": "bubbles", "ulcer": "ulceration"}
PARAMS = """
study: {name: marks}
datasets:
  north:
    {format: table, path: data/north.csv, file: file, group: patient,
     findings: [blood, bubbles, ulcer], blank: absent, uncertain: unscored}
  south:
    {format: table, path: data/south.csv, file: file, group: patient,
     findings: true, label: seen, negative: normal}
label_spaces:
  lesions: {classes: {blood: Fresh blood, bubbles: [], ulcer: ulceration}}
sources:
  home: {dataset: north, folds: 2, validation: 0.3}
targets:
  north: {source: home}
  south: {dataset: south}
recipes:
  fast: {epochs: 3, lr: 1.0e-2, batch_size: 8, keep: best, monitor: mean_average_precision}
models:
  tuned: {backbone: test_resnet, pretrained: false, size: 16}
  probe: {backbone: test_resnet, pretrained: false, size: 16, probe: linear}
  both: {ensemble: [tuned, probe]}
analysis: {figures: false, resamples: 20, sensitivity: 0.9}
"""


def draw_site(folder, site, items=72):
    """Returns the marks by file, with each item's patient."""
    (folder / site).mkdir(parents=True)
    chance = np.random.default_rng(list(site.encode()))
    marks = (chance.random((items, 3)) < [0.5, 0.35, 0.25]).astype(int)
    files = pd.Index([f"{site}/{number:02}.bmp" for number in range(items)], name="file")
    for file, row in zip(files, marks, strict=True):
        pixels = chance.integers(0, 140, (16, 16, 3)) + row * chance.integers(20, 110, 3)
        Image.fromarray(pixels.astype("uint8")).save(folder / file)
    patients = [f"{site}{number // 3}" for number in range(items)]
    return pd.DataFrame(marks, files, FINDINGS).assign(patient=patients)


def write_findings_study(folder):
    """North has a column per finding, with blanks and -1. South lists them, in its own words."""
    north = draw_site(folder / "data", "north").astype(object)
    north.loc[north.index[::9], "ulcer"] = -1
    north["bubbles"] = north["bubbles"].replace(0, "")
    north.to_csv(folder / "data/north.csv")
    south = draw_site(folder / "data", "south")
    lists = ["|".join(AT_SOUTH[f] for f in FINDINGS if row[f]) for _, row in south.iterrows()]
    south[["patient"]].assign(seen=[text or "normal" for text in lists]).to_csv(
        folder / "data/south.csv"
    )
    (folder / "params.yaml").write_text(PARAMS)


def true_marks(folder, site):
    """By file, with NaN where a finding is unscored, read without rankshift."""
    table = pd.read_csv(folder / f"data/{site}.csv", index_col="file")
    if site == "north":
        return table[FINDINGS].fillna(0).replace(-1, np.nan)
    return pd.DataFrame({f: table["seen"].str.contains(AT_SOUTH[f]) * 1.0 for f in FINDINGS})
