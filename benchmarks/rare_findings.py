"""What weighting a rare finding's positives does, beside plain binary cross-entropy.

    python benchmarks/rare_findings.py [--site NAME] [--samples 8] [--fine-tunings 0] [--keep DIR]

The frames are real, and the rarity is made. Each sample takes four lesion classes as findings, and
thins them to 1.5%, 3%, 6% and 12% of the frames. All other frames have none. Half of the groups
train, and the others are scored at the same prevalence. SEE-AI names no patients, so its groups
are blocks of 1,000 image numbers. Kvasir-by-frame lets videos leak, to give an easy task.
`--keep` holds frames and embeddings for the next call. A fine-tuning takes minutes on a CPU.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from populations import reference_data
from scipy.special import expit
from sklearn import metrics
from sklearn.preprocessing import StandardScaler
from torch import nn

from rankshift.config.recipes import Recipe
from rankshift.datasets.splits import stratified_group_split
from rankshift.readers.hashes import hash_files
from rankshift.training.backbones.building import build_backbone, describe
from rankshift.training.checkpoints.checkpoint import ProbeShape
from rankshift.training.fit.findings_objective import FindingsObjective
from rankshift.training.fit.job import Backbone, Examples, Job, Media
from rankshift.training.fit.loop import train
from rankshift.training.fit.recipe import build_optimizer, draw_batches
from rankshift.training.fit.sigmoid_regression import fit_findings
from rankshift.training.inference.embedding import FrozenBackbone
from rankshift.training.inference.prediction import predict
from rankshift.training.runtime.devices import Device

PREVALENCES = np.array([0.015, 0.03, 0.06, 0.12])
FINDINGS = ("a", "b", "c", "d")
SITES = ("SEE-AI", "Kvasir", "Kvasir-by-frame")
BALANCES = (0.0, 0.5, 1.0)
RESNET = "resnet18.a1_in1k"
FEWEST_FRAMES = 30  # of a finding, on each side


@dataclass(frozen=True)
class Sample:
    train: pd.DataFrame  # `path`, `hash`, `group`, and marks
    test: pd.DataFrame  # with a `weight`, which gives the same prevalence

    def scores(self, probabilities: np.ndarray) -> dict[str, float]:
        rows, weights = [], {"sample_weight": self.test["weight"]}
        for finding, scores in zip(FINDINGS, probabilities.T, strict=True):
            truth, called = self.test[finding], scores >= 0.5
            rows.append(
                {
                    "mAUROC": metrics.roc_auc_score(truth, scores, **weights),
                    "mAP": metrics.average_precision_score(truth, scores, **weights),
                    "macro F1": metrics.f1_score(truth, called, **weights),
                    "sensitivity": metrics.recall_score(truth, called),
                    "flagged": np.average(called, weights=self.test["weight"]),
                    "never found": float(not (called & (truth == 1)).any()),
                }
            )
        return pd.DataFrame(rows).mean().to_dict()


def frames(site: str, cache: Path) -> pd.DataFrame:
    if site.startswith("Kvasir"):
        paths = sorted(reference_data().glob("kvasir-capsule-sample/labelled_images/*/*.jpg"))
        rows = [(path, path.parent.name, path.name.partition("_")[0]) for path in paths]
    else:
        paths = sorted(reference_data().glob("cv2024-sample/*/*/SEE-AI/*.jpg"))
        rows = [(path, path.parents[1].name, path.name[:7]) for path in paths]
    table = pd.DataFrame(rows, columns=["path", "label", "group"])
    if site.endswith("by-frame"):
        table["group"] = [path.name for path in paths]
    return table.assign(hash=hash_files(paths, cache))


def draw_sample(table: pd.DataFrame, seed: int) -> Sample:
    random = np.random.default_rng(seed)
    side = stratified_group_split(table["group"], table["label"], [0.5, 0.5], seed, "")
    fewest = pd.crosstab(table["label"], side).min(axis=1)
    lesions = [n for n in fewest.index if fewest[n] >= FEWEST_FRAMES and "Normal" not in n]
    chosen = dict(zip(FINDINGS, random.permutation(lesions), strict=False))
    table = table.assign(**{f: (table["label"] == name) * 1.0 for f, name in chosen.items()})
    halves = []
    for half in (table[side == seed % 2], table[side != seed % 2]):
        marks = half[list(FINDINGS)].to_numpy()
        size = (~marks.any(axis=1)).sum() / (1 - PREVALENCES.sum())
        shares = np.minimum(size * PREVALENCES / marks.sum(axis=0), 1)
        halves.append(half.assign(weight=np.where(marks.any(axis=1), marks @ shares, 1)))
    return Sample(halves[0][random.random(len(halves[0])) < halves[0]["weight"]], halves[1])


def media(rows: pd.DataFrame) -> Media:
    return Media(tuple(rows["path"]), tuple(rows["hash"]))


def embed(table: pd.DataFrame, cache: Path) -> np.ndarray:
    network = Backbone(RESNET, size=96)
    architecture, preprocessing = describe(network)
    probe = {"probe": ProbeShape(weights="0" * 64, features=512)}
    backbone = FrozenBackbone(
        architecture.model_copy(update=probe),
        preprocessing,
        lambda: build_backbone(network, 2).eval(),
    )
    return backbone.cached(media(table), cache)


def probed(features: np.ndarray, sample: Sample, balance: float) -> np.ndarray:
    rows = sample.train
    marks = rows[list(FINDINGS)].to_numpy(np.float32)
    head = fit_findings(features[rows.index], marks, list(rows["group"]), balance).arrays
    data = (features[sample.test.index] - head["mean"]) / head["std"]
    return expit(data @ head["weight"].T + head["bias"], dtype=np.float64)


def by_small_network(features: np.ndarray, sample: Sample, balance: float) -> np.ndarray:
    """Two layers on the features, with a study's loss and optimiser."""
    recipe, random = Recipe(lr=1e-3, finding_balance=balance), np.random.default_rng(0)
    rows, scaler = sample.train.index, StandardScaler().fit(features[sample.train.index])
    data = torch.from_numpy(scaler.transform(features))
    marks = sample.train[list(FINDINGS)].to_numpy(np.float32)
    objective = FindingsObjective.of(recipe, marks, None, Device("cpu", "float32"))
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(512, 64), nn.ReLU(), nn.Dropout(0.5), nn.Linear(64, 4))
    optimizer = build_optimizer(recipe, network.parameters())
    for batch in (batch for _ in range(5) for batch in draw_batches(recipe, marks, random)):
        targets = [(1.0, torch.from_numpy(marks[batch]))]
        loss = objective.total(network(data[rows[batch].tolist()]), targets) / marks[batch].size
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return network.eval()(data[sample.test.index.tolist()]).detach().double().sigmoid().numpy()


def fine_tuned(cache: Path, sample: Sample, balance: float) -> np.ndarray:
    recipe = Recipe(epochs=4, lr=5e-4, schedule="cosine", finding_balance=balance)
    rows = sample.train
    items = Examples(media(rows), tuple(rows["label"]), rows[list(FINDINGS)])
    job = Job("fine-tuning", Backbone(RESNET, size=64), recipe, 0, FINDINGS, items)
    with tempfile.TemporaryDirectory() as scratch:
        train(job, checkpoint := Path(scratch, "model.safetensors"), Path(scratch), cache)
        return predict(checkpoint, media(sample.test), cache)


def report(title: str, samples: list[Sample], fit: Callable[[Sample, float], np.ndarray]) -> None:
    if not samples:
        return
    found = {b: pd.DataFrame([s.scores(fit(s, b)) for s in samples]) for b in BALANCES}
    table = pd.DataFrame({balance: rows.mean() for balance, rows in found.items()}).T
    table["F1 gain's standard error"] = [(found[b] - found[0.0])["macro F1"].sem() for b in found]
    sizes = np.mean([len(sample.train) for sample in samples])
    print(f"\n{title}: {len(samples)} samples of {sizes:.0f} training frames")
    print(table.rename_axis("finding_balance").round(3).to_string(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", choices=SITES)
    parser.add_argument("--samples", type=int, default=8)
    parser.add_argument("--fine-tunings", type=int, default=0)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache = options.keep or Path(scratch)
        for site in [options.site] if options.site else SITES:
            table = frames(site, cache)
            count = max(options.samples, options.fine_tunings)
            samples = [draw_sample(table, seed) for seed in range(count)]
            probes, tunings = samples[: options.samples], samples[: options.fine_tunings]
            features = embed(table, cache)
            report(f"{site}, probes", probes, partial(probed, features))
            report(f"{site}, small networks", probes, partial(by_small_network, features))
            report(f"{site}, fine-tuning", tunings, partial(fine_tuned, cache))


if __name__ == "__main__":
    main()
