import numpy as np
import pytest
from PIL import Image
from support.adapted_sites import keywords, shifted_site

import rankshift

SITE = shifted_site(skills=(2, 1), items=200, patients=4)
TRUTH = SITE.truth[["item", "label"]]


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"answers": TRUTH.head(19)}, "19 answers .* It takes 20"),
        ({"answers": TRUTH.query("label == 'normal'")}, "answers are normal"),
        ({"answers": TRUTH[SITE.truth["patient"] == "p1"]}, "come from 1 patient"),
        ({"answers": TRUTH.replace("frame0003.png", "x.png")}, "row 4: 'x.png' has no predictions"),
        ({"answers": TRUTH.replace("ulcer", "ulcr")}, "Did you mean 'ulcer'"),
        ({"answers": None}, "nothing to adapt by"),
        ({"request": "nowhere"}, "holds no request"),
        ({"metric": "sensitivity"}, "one answer for all"),
        ({"sensitivity": 0.9}, "which of the classes"),
        ({"home": SITE.predictions}, "go together"),
        ({"prevalence": 0.1}, "stands in for answers"),
        (
            {"answers": None, "home": SITE.predictions, "home_truth": TRUTH, "sensitivity": 0.9},
            "Home's is not assumed",
        ),
    ],
)
def test_what_cannot_be_adapted_by_is_refused_with_a_fix(changed, message, tmp_path):
    with pytest.raises(rankshift.InputError, match="(?s)" + message):
        rankshift.adapt(**keywords(SITE) | changed, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_near_duplicates_count_as_one_where_no_patients_are_named(tmp_path):
    random = np.random.default_rng(0)
    scenes = [Image.fromarray(random.integers(256, size=(12, 12, 3), dtype=np.uint8)) for _ in "ab"]
    for number, item in enumerate(TRUTH["item"][:20]):
        scenes[number % 2].resize((96 + number,) * 2, Image.BICUBIC).save(tmp_path / item)
    with pytest.raises(rankshift.InputError, match="come from 2 distinct images"):
        rankshift.adapt(SITE.predictions, answers=TRUTH[:20], images=tmp_path)
