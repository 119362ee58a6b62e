"""What a new head gains on real capsule frames, from Kvasir-Capsule to SEE-AI and back.

    python benchmarks/adapting_heads.py [--samples 20] [--keep FOLDER] [--long]

Each sample gives half of the site's groups to labelling, and scores the others. SEE-AI names no
patients, but its image numbers follow the examinations: its groups are blocks of 1,000 numbers,
and frames within 100 numbers of the labelled side are not scored. Kvasir's groups are videos.

The first row, which is noisy and has a target, gets three times the samples. `--keep` holds the
embeddings for the next call. `--long` adds what a study would report at SEE-AI, out of patient.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from populations import reference_data
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from rankshift.analysis.adapting.cross_fitting import Answers, cross_fit
from rankshift.analysis.evidence import Evidence, Model, Predictions, Target
from rankshift.analysis.run import analyze
from rankshift.config.analysis import Options
from rankshift.pipeline.kinds.adapted.fitting import HEAD_FOLDS
from rankshift.pipeline.planning.planner import Planner
from rankshift.pipeline.study_plan import checked_planner
from rankshift.pipeline.workspace import Workspace
from rankshift.stats.goals import Goal
from rankshift.stats.tallies import Floats, Ints
from rankshift.training.fit.freezing import as_probe, embed
from rankshift.training.fit.local_head import STRENGTH, Features, Head, HeadFitter

DATASETS = {
    "kvasir": {"format": "kvasir-capsule", "path": "kvasir-capsule-sample"},
    "see-ai": {"format": "cv2024", "path": "cv2024-sample", "group_pattern": r"image(\d\d)"},
}
SELECTIONS: dict[str, dict] = {"kvasir": {"cap": 150}, "see-ai": {"where": {"source": "SEE-AI"}}}
DINO, RESNET = "hf:facebook/dinov2-small", "resnet18.a1_in1k"
GAP = 100  # image numbers
TARGETS = {100: 0.31, 400: 0.36}


@dataclass(frozen=True)
class Site:
    """A probe's features of its training frames and of a site's, whose labels are known."""

    classes: tuple[str, ...]
    home: Features
    home_labels: Ints
    features: Features
    labels: Ints
    groups: Ints
    numbers: Ints | None  # of the images, where the groups are only blocks of them
    plain: Floats

    def mostly_normal(self) -> "Site":
        """With as many lesions as leave four frames in five normal."""
        is_normal = self.labels == self.classes.index("Normal")
        lesions = np.random.default_rng(0).permutation(np.flatnonzero(~is_normal))
        rows = np.union1d(np.flatnonzero(is_normal), lesions[: is_normal.sum() // 4])
        arrays = self.features, self.labels, self.groups, self.numbers, self.plain
        kept = [None if array is None else array[rows] for array in arrays]
        return Site(self.classes, self.home, self.home_labels, *kept)  # type: ignore[arg-type]

    def sample(self, labels: int, seed: int) -> tuple[Answers, Ints]:
        """The answers, and the rows to score."""
        random, groups = np.random.default_rng(seed), np.unique(self.groups)
        is_open = np.isin(self.groups, random.permutation(groups)[: len(groups) // 2])
        rows = np.sort(random.permutation(np.flatnonzero(is_open))[:labels])
        is_scored = ~is_open
        if self.numbers is not None:
            is_scored = np.abs(self.numbers[:, None] - self.numbers[is_open]).min(axis=1) > GAP
        return Answers.random(rows, self.labels[rows]), np.flatnonzero(is_scored)

    def macro_f1(self, probabilities: Floats, rows: Ints) -> float:
        truth, calls = self.labels[rows], probabilities[rows].argmax(axis=1)
        return float(f1_score(truth, calls, labels=np.unique(truth), average="macro"))


def plan(folder: Path, backbone: str, home: str, target: str) -> Planner:
    data = reference_data().resolve()
    source = SELECTIONS[home] | {"dataset": home, "cap": 150, "space": "shared8", "folds": 2}
    params = {
        "datasets": {
            n: entry | {"path": str(data / entry["path"])} for n, entry in DATASETS.items()
        },
        "sources": {home: source},
        "targets": {target: SELECTIONS[target] | {"dataset": target}},
        "models": {"probe": {"backbone": backbone, "size": 112, "probe": "linear"}},
    }
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    return checked_planner(Workspace(folder, folder))


def load_site(folder: Path, backbone: str, home: str, target: str) -> Site:
    """The probe is fitted to all of its source, as `finalize` does."""
    planner = plan(folder, backbone, home, target)
    store, cell = planner.store, planner.cells["probe"][0].final(planner)[0]
    checkpoint = store.checkpoint(cell.fingerprint)
    (part,), (space,) = planner.targets[target], planner.spaces
    if not checkpoint.exists():
        cell.fit(store, checkpoint, lambda epoch: None)
    assert cell.data is not None
    card, train, frame = (
        as_probe(checkpoint, store.backbones_dir),
        cell.data.train,
        part.items.frame,
    )
    at_home, features = (
        embed(card, items.media, store.workspace.cache, store.backbones_dir)
        for items in (train, part.items)
    )
    classes = pd.Index(card.classes)
    labels = classes.get_indexer([space.translate(label) for label in frame["label"]])
    numbers, known = frame["item"].str.extract(r"image(\d+)")[0], labels >= 0
    return Site(
        card.classes,
        at_home,
        classes.get_indexer(train.frame["label"]),
        features[known],
        labels[known],
        frame["group"][known].factorize()[0],
        numbers[known].to_numpy(int) if numbers.notna().all() else None,
        cell.predict(store, part).scores[known],
    )


def local_labels_alone(site: Site, fitter: HeadFitter, answers: Answers) -> Floats:
    """The simplest rival: a head that ignores home's rows, with the same total weight."""
    features = fitter.scaler.transform(site.features)
    model = LogisticRegression(C=STRENGTH * len(site.home) / len(answers.rows), max_iter=1000)
    model.fit(features[answers.rows], answers.labels)
    probabilities = np.zeros_like(site.plain)
    probabilities[:, model.classes_] = model.predict_proba(features)
    return probabilities


def reported(site: Site, fitter: HeadFitter, answers: Answers) -> dict[str, float]:
    """The score and interval of a study whose labelled target is the `answers`."""

    def predict(head: Head | None, rows: Ints) -> Floats:
        return head.probabilities(site.features[rows]) if head else site.plain[rows]

    rows = answers.rows
    scores = cross_fit(fitter.fit, answers, site.groups, HEAD_FOLDS).predict(predict)[rows]
    columns = {"item": rows, "label": np.array(site.classes)[answers.labels], "dataset": "site"}
    target = Target("site", {"": pd.DataFrame(columns | {"group": site.groups[rows]}).astype(str)})
    evidence = Evidence(
        [target], [Model("m")], [Predictions("m", "site", "", site.classes, scores)]
    )
    found = analyze(evidence, Options(resamples=50)).results.scores.query("metric == 'macro_f1'")
    return {
        "reported": found["value"].item(),
        "low": found["low"].item(),
        "high": found["high"].item(),
    }


def measure(site: Site, labels: int, samples: int, with_report: int) -> dict[str, float]:
    fitter = HeadFitter.of(
        site.home, site.home_labels, site.features, site.plain, site.groups, Goal()
    )
    unlabelled = fitter.head(site.sample(0, 0)[0]).probabilities(site.features)
    rows = []
    for seed in range(samples):
        answers, scored = site.sample(labels, seed)
        head = fitter.fit(answers)
        rivals = {
            "plain": site.plain,
            "no labels": unlabelled,
            "local labels alone": local_labels_alone(site, fitter, answers),
            "adapted": head.probabilities(site.features) if head else site.plain,
        }
        row = {name: site.macro_f1(scores, scored) for name, scores in rivals.items()}
        row["kept plain"] = head is None
        if seed < with_report:
            found = reported(site, fitter, answers)
            row["reported"] = found["reported"]
            row["covered"] = found["low"] <= row["adapted"] <= found["high"]
            row["too high"] = found["low"] > row["adapted"]
        rows.append(row)
    table = pd.DataFrame(rows).astype(float)
    return table.mean().to_dict() | {"standard error": table["adapted"].sem(), "samples": samples}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="a folder for the embeddings, to use again")
    parser.add_argument("--long", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        first = load_site(folder, DINO, "kvasir", "see-ai")
        sites = {
            "SEE-AI, DINOv2-S": first,
            "SEE-AI, ResNet-18": load_site(folder, RESNET, "kvasir", "see-ai"),
            "SEE-AI at 80% normal, DINOv2-S": (skewed := first.mostly_normal()),
            "Kvasir from SEE-AI, DINOv2-S": load_site(folder, DINO, "see-ai", "kvasir"),
        }
    rows: dict[tuple[str, int], dict[str, float]] = {}
    for name, site in sites.items():
        for labels in [100] if site is skewed else TARGETS:
            samples = options.samples * (1 if rows else 3)
            row = measure(site, labels, samples, options.samples * options.long * (site is first))
            rows[name, labels] = row | ({"target": TARGETS[labels]} if site is first else {})
    print("Macro F1 on groups that gave no label, as means over the samples")
    print(pd.DataFrame(rows).T.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
