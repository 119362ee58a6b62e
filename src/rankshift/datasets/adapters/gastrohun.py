"""GastroHUN's images or clips, with four raters' labels (Bravo et al. 2025)."""

import pandas as pd

from rankshift.columns.items import read_items
from rankshift.datasets.adapters.contents import FileIndex, folder_of, index_files
from rankshift.datasets.adapters.listing import Listing, Request, subset_of
from rankshift.errors import Faults, InputError, suggest
from rankshift.readers.tables import base_names, read_table

RATERS = {"FG1": "FG1 (Team A)", "FG2": "FG2 (Team A)", "G1": "G1 (Team B)", "G2": "G2 (Team B)"}
CLASSES = (
    *(wall + region for region in "1234" for wall in "GALP"),
    *(wall + region for region in "56" for wall in "ALP"),
    "NA",
)
SPLITS = {"train": "Train", "validation": "Validation", "test": "Test"}
# By media: the official split file, the metadata, and the folder.
FILES = {
    "image": ("image_classification.csv", r".*image.*metadata.*\.json", "Labeled Images"),
    "clip": ("sequence_classification.csv", r".*sequence.*metadata.*\.json", "Labeled Sequences"),
}


def read(request: Request) -> Listing:
    labels, media = index_files(request)
    official, metadata, folder = FILES[request.dataset.media]
    path = labels.table(official) or labels.table(metadata)
    if path is None:
        raise InputError(
            f"{request.path} has neither {official} nor the JSON metadata at any depth\n"
            "  Copy the folder official_splits from the authors' code into it."
        )
    table = read_table(path)
    warnings = list(table.warnings)
    patient, file = table.column("num patient"), table.column("filename")
    raters = {table.find(short) or table.column(long): short for short, long in RATERS.items()}
    split = table.find("set_type")
    extra = table.frame.drop(columns=[patient, file, *filter(None, [split])]).rename(columns=raters)
    extra = extra.replace("OTHERCLASS", "NA")

    faults = Faults()
    for rater in RATERS:
        given = extra[rater] = extra[rater].str.upper().replace("OTHERCLASS", "NA")
        if (unknown := given[~given.isin([*CLASSES, ""])]).size:
            faults.add(
                f"{path}, row {unknown.index[0]}: {rater} gave '{unknown.iloc[0]}', which is no "
                f"station of the protocol\n  {suggest(unknown.iloc[0], CLASSES)}"
            )
    faults.raise_any()

    patients, names = read_items(table, patient), base_names(read_items(table, file))
    frame = pd.DataFrame({"item": patients + "/" + names, "group": patients})
    frame["path"] = [_locate(media, folder, item) for item in frame["item"].tolist()]
    if split:
        frame["split"] = table.text(split).map(lambda name: SPLITS.get(subset_of(name) or "", name))
    else:
        warnings.append(
            f"{path} holds no split; add official_splits/{official} from the authors' code"
        )
    return Listing(frame, extra, tuple(RATERS), warnings=warnings)


def _locate(media: FileIndex, folder: str, item: str) -> str:
    patient, _, name = item.rpartition("/")
    copies = media.named(name)
    of_patient = [path for path in copies if folder_of(path).lstrip("0") == patient.lstrip("0")]
    # Another patient's file of the same name is not this one.
    loose = [path for path in copies if not folder_of(path).isdigit()]
    return of_patient[0] if of_patient else loose[0] if len(loose) == 1 else f"{folder}/{item}"
