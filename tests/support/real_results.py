"""Comparisons of real predictions that several tests read. Each is made once."""

import pickle

import rankshift

REQUIRED = {"sensitivity": 0.9, "specificity": 0.9}


def _once(made_once, name, targets, **options):
    def build(folder):
        folder.mkdir()
        found = rankshift.compare(targets, resamples=20, **options)
        (folder / "results").write_bytes(pickle.dumps(found))

    return pickle.loads((made_once(name, build) / "results").read_bytes())


def _teams(reference_data):
    folder = reference_data / "cv2024-challenge"
    return {name: (folder / f"{name}_data.xlsx", folder / name) for name in ("validation", "test")}


def teams_by_class(made_once, reference_data):
    """The 18 teams in two label spaces, with the videos that the frames' names tell."""
    options = {"labels": "shared8", "group_pattern": r"^([0-9a-f]{16})_"}
    return _once(made_once, "teams-by-class", _teams(reference_data), **options)


def teams_yes_or_no(made_once, reference_data):
    options = {"negative": "Normal", "sensitivity": 0.95, "metric": "specificity"}
    return _once(made_once, "teams-yes-no", _teams(reference_data), good_enough=REQUIRED, **options)


def melanoma(made_once, reference_data):
    folder = reference_data / "melanoma-sites"
    targets = {s: (folder / f"{s}.csv", folder / "predictions" / s) for s in ("d7d", "ros", "vm")}
    return _once(made_once, "melanoma", targets, models=folder / "models.csv")
