"""Writes made-up labels and predictions to try `compare` on: `python prediction_files.py FOLDER`.

No model made them. Each is the true class plus noise, and `resnet` is given less skill away.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

CLASSES = ("normal", "ulcer", "polyp", "bleeding")
PATIENTS, FRAMES_PER_PATIENT = 60, 20
SKILL = {
    "home": {"resnet": 3.2, "swin": 3.0, "vit": 2.2},
    "away": {"resnet": 1.2, "swin": 2.4, "vit": 1.7},
}


def write(folder: Path) -> None:
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(PATIENTS), FRAMES_PER_PATIENT)
    for site, skills in SKILL.items():
        (predictions := folder / "predictions" / site).mkdir(parents=True, exist_ok=True)
        labels = random.choice(len(CLASSES), len(patients), p=[0.55, 0.15, 0.15, 0.15])
        truth = pd.DataFrame(
            {
                "image": [f"{site}-{number:04d}.jpg" for number in range(len(patients))],
                "patient": [f"{site}-p{patient:02d}" for patient in patients],
                "label": np.take(CLASSES, labels),
            }
        )
        truth.to_csv(folder / f"{site}.csv", index=False)
        for model, skill in skills.items():
            per_patient = random.normal(0, 0.5, (PATIENTS, len(CLASSES)))[patients]
            noise = per_patient + random.normal(size=per_patient.shape)
            scores = softmax(skill * np.eye(len(CLASSES))[labels] + noise, axis=1)
            table = pd.DataFrame(scores, truth["image"], CLASSES)
            table.to_csv(predictions / f"{model}.csv")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
