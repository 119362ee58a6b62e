"""A study whose models fail at two tinted hospitals, and are adapted to them."""

import numpy as np
import pandas as pd
from PIL import Image

PARAMS = """
study: {name: tiny}
datasets:
  images: {format: table, path: data/labels.csv, file: file, label: label, group: patient}
label_spaces:
  colours: {classes: {red: a, green: b, blue: c}, ignore: blur}
sources:
  home: {dataset: images, where: {hospital: north}, test: 0.3}
targets:
  north: {source: home}
  south: {dataset: images, where: {hospital: south, visit: first}}
  again: {dataset: images, where: {hospital: south, visit: second}}
  last: {dataset: images, where: {hospital: south, visit: last}, final: true}
  east: {dataset: images, where: {hospital: east}, unlabelled: true, ask: 30, answers: answers.csv}
recipes:
  fast: {epochs: 4, lr: 1.0e-2, batch_size: 8}
models:
  tuned: {backbone: test_resnet, pretrained: false, size: 16}
  frozen: {backbone: test_resnet, pretrained: false, size: 16, probe: linear}
  vendor: {predictions: {south: vendor.csv}}
  tuned-south: {adapt: tuned, to: south}
  both-south: {adapt: [tuned, frozen], to: south}
  vendor-south: {adapt: [tuned, vendor], to: south}
  frozen-east: {adapt: frozen, to: east}
analysis: {figures: false, frames: false, resamples: 20}
"""
TINTS = {"north": (0, 0, 0), "south": (90, 0, 0), "east": (0, 0, 90)}
# By hospital and visit. s0 comes again, s5 is also in the final test set, and s6 is new.
PATIENTS = {
    ("north", "first"): ["n0", "n1", "n2", "n3", "n4", "n5"],
    ("south", "first"): ["s0", "s1", "s2", "s3", "s4", "s5"],
    ("south", "second"): ["s0", "s6"],
    ("south", "last"): ["s5", "s7"],
    ("east", "first"): ["e0", "e1", "e2", "e3", "e4"],
}
FRAMES = 9  # of a patient's visit
CLASSES = {"a": "red", "b": "green", "c": "blue"}


def write_adapting_study(folder):
    """Replaces the data and the settings of a study that has never run."""
    chance, rows = np.random.default_rng(0), []
    (folder / "data/frames").mkdir(parents=True)
    for (hospital, visit), patients in PATIENTS.items():
        for number in range(len(patients) * FRAMES):
            pixels = chance.integers(0, 100, (16, 16, 3)) + TINTS[hospital]
            pixels[..., number % 3] += chance.integers(20, 60)
            name = f"frames/{hospital}-{visit}-{number:02}.bmp"
            Image.fromarray(pixels.astype("uint8")).save(folder / "data" / name)
            rows.append((name, "abc"[number % 3], patients[number // FRAMES], hospital, visit))
    table = pd.DataFrame(rows, columns=["file", "label", "patient", "hospital", "visit"])
    table.to_csv(folder / "data/labels.csv", index=False)
    south = table.query("hospital == 'south' and visit == 'first'")
    south[["file"]].assign(prediction=south["label"]).to_csv(folder / "vendor.csv", index=False)
    (folder / "params.yaml").write_text(PARAMS)


def truth(study):
    return pd.read_csv(study / "data/labels.csv").set_index("file")


def answer(study, first=None):
    form = pd.read_csv(study / "labelling/east/to_label.csv")[:first]
    form.assign(label=form["item"].map(truth(study)["label"])).to_csv(
        study / "answers.csv", index=False
    )
