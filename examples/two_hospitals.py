"""Writes stand-in data for the tutorial: `python two_hospitals.py FOLDER`.

The pictures are the handwritten digits that scikit-learn ships (Alpaydin and Kaynak, UCI).
The hospitals and patients are made up: south's scans are paler and noisier.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits

SCANS_PER_PATIENT = 20


def write(folder: Path) -> None:
    digits, random = load_digits(), np.random.default_rng(0)
    chosen = np.isin(digits.target, [1, 3, 5, 8, 9])
    (folder / "scans").mkdir(parents=True, exist_ok=True)
    rows = []
    for number, (scan, digit) in enumerate(
        zip(digits.images[chosen], digits.target[chosen], strict=True)
    ):
        patient = number // SCANS_PER_PATIENT
        hospital = "south" if patient % 2 else "north"
        grey = scan * 15 if hospital == "north" else 70 + scan * 9 + random.normal(0, 12, (8, 8))
        file = f"scans/{number:04d}.png"
        Image.fromarray(grey.clip(0, 255).astype(np.uint8)).save(folder / file)
        rows.append((file, digit, f"p{patient:02d}", hospital))
    table = pd.DataFrame(rows, columns=["file", "label", "patient", "hospital"])
    table.to_csv(folder / "labels.csv", index=False)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
