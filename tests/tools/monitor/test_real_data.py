"""Real scanners and real frames."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter
from support.clinics import statuses

import rankshift

pytestmark = pytest.mark.slow


def test_the_software_update_is_caught_in_its_first_month(reference_data):
    before, after = (
        pd.read_csv(reference_data / "scanners" / f"{name}.csv") for name in ("A", "A_after_update")
    )
    rows = []
    for table, kept in ((before, range(650)), (after, range(650, 750))):
        numbers = pd.Series(np.random.default_rng(0).permutation(3221)[table["id"].factorize()[0]])
        rows.append(table.assign(month=(numbers // 50 - 9).clip(0))[numbers.isin(kept)])
    items = pd.concat(rows, ignore_index=True).rename(columns={"id": "participant"})
    items = items.assign(item=items.index, day="2025-" + items["month"].astype(str))
    reference, new = (t[["item", "pred1"]] for _, t in items.groupby(items["month"] > 0))
    items["day"] = items["day"].where(items["month"] > 0)
    found = rankshift.monitor(new, reference=reference, items=items, date="day")
    assert statuses(found) == "sssCC"
    assert found.standing["began"].item() == "2025-04"


def test_blurred_and_recoloured_frames_raise_an_alarm_that_names_both(reference_data, tmp_path):
    files = sorted((reference_data / "kvasir-capsule-sample").rglob("*.jpg"))
    frames = pd.DataFrame({"file": files, "video": [file.name[:16] for file in files]})
    frames = frames.sample(frac=1, random_state=0).groupby("video").head(3)
    months = np.array(["", "", "2025-01", "2025-02"])[frames["video"].factorize()[0] % 4]
    frames = frames.assign(item=[f"{n}.png" for n in range(len(frames))], day=months, score=0.5)
    for row in frames.itertuples():
        image = Image.open(row.file)
        if row.day == "2025-02":
            blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(2))) * [0.85, 1, 1.3]
            image = Image.fromarray(blurred.clip(0, 255).astype(np.uint8))
        image.save(tmp_path / row.item, compress_level=0)
    reference, new = (t[["item", "score"]] for _, t in frames.groupby(months != ""))
    items = frames[["item", "video", "day"]]
    found = rankshift.monitor(new, reference=reference, items=items, date="day", images=tmp_path)
    assert statuses(found) == "sC"
    assert {"colour", "sharpness"} <= set(found.changes["sign"])
    (said,) = (line for line in found.answer() if line.startswith("What changed"))
    assert "colour" in said
    assert "sharpness" in said
