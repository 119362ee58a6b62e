"""Predictions and labels, written as other programs save them."""

import csv
import json
import re
import zipfile
from xml.sax.saxutils import quoteattr

import pandas as pd


def _json(path, content):
    path.write_text(json.dumps(content))
    return path


def _csv(path, frame, **options):
    frame.to_csv(path, **{"index": False} | options)
    return path


def _ranked(scores):
    """For each item of a frame with a column per class: its name, classes and falling scores."""
    for item, row in scores.iterrows():
        row = row.sort_values(ascending=False)
        yield item, row.index.tolist(), row.tolist()


def _records(scores):
    return {
        item: [{"label": c, "score": value} for c, value in zip(classes, values, strict=True)]
        for item, classes, values in _ranked(scores)
    }


def pipeline_records(stem, scores):
    rows = [{"image": item, "predictions": found} for item, found in _records(scores).items()]
    return _json(stem.with_suffix(".json"), rows)


def records_by_item(stem, scores):
    return _json(stem.with_suffix(".json"), _records(scores))


def records_in_cells(stem, scores):
    frame = pd.DataFrame(_records(scores).items(), columns=["image", "output"])
    return _csv(stem.with_suffix(".csv"), frame)


def sorted_lists(stem, scores):
    rows = [{"class_ids": c, "scores": s, "filename": item} for item, c, s in _ranked(scores)]
    return _json(stem.with_suffix(".json"), rows)


def rising_lists_in_cells(stem, scores):
    rows = [(item, c[::-1], s[::-1]) for item, c, s in _ranked(scores)]
    return _csv(stem.with_suffix(".csv"), pd.DataFrame(rows, columns=["file", "labels", "probs"]))


def names_beside_ids(stem, scores):
    ids = {name: str(7000 + number) for number, name in enumerate(scores)}
    rows = [
        {
            "instance": {"content": f"gs://bucket/{item}", "mimeType": "image/png"},
            "prediction": {"ids": [*map(ids.get, c)], "displayNames": c, "confidences": s},
        }
        for item, c, s in _ranked(scores)
    ]
    stem.with_suffix(".jsonl").write_text("\n".join(map(json.dumps, rows)))
    return stem.with_suffix(".jsonl")


def top_columns(stem, scores):
    rows = [
        {"file": item}
        | {f"top{rank}_label": name for rank, name in enumerate(classes, 1)}
        | {f"top{rank}_prob": value for rank, value in enumerate(values, 1)}
        for item, classes, values in _ranked(scores)
    ]
    return _csv(stem.with_suffix(".csv"), pd.DataFrame(rows))


def r_table(stem, scores, separator=" ", quoting=csv.QUOTE_NONNUMERIC):
    options = {"sep": separator, "quoting": quoting, "index": True, "index_label": False}
    return _csv(stem.with_suffix(".txt"), scores, **options)


def r_table_with_tabs(stem, scores):
    return r_table(stem, scores, "\t", csv.QUOTE_NONE)


def r_table_with_row_numbers(stem, scores):
    numbered = scores.reset_index(names="file")
    return r_table(stem, numbered.set_axis(map(str, numbered.index + 1)))


def r_dotted_names(stem, scores):
    dotted = scores.rename(columns=lambda name: re.sub(r"\W", ".", name))
    return _csv(stem.with_suffix(".csv"), dotted.reset_index(names="file"))


def medical_endings(stem, scores):
    endings = (".svs", ".nii.gz", ".ome.tiff")
    names = [item.rpartition(".")[0] + endings[n % 3] for n, item in enumerate(scores.index)]
    return _csv(stem.with_suffix(".csv"), scores.assign(file=names))


PREDICTIONS = (
    *(pipeline_records, records_by_item, records_in_cells, sorted_lists, rising_lists_in_cells),
    *(names_beside_ids, top_columns, r_table, r_table_with_tabs, r_table_with_row_numbers),
    *(r_dotted_names, medical_endings),
)


def label_studio_csv(stem, labels):
    """`labels` is a series by item, in which an item may recur. "" is no label."""
    numbers = {item: number for number, item in enumerate(labels.index.unique())}
    rows = [
        (row, row % 2, label, numbers[item], f"/data/upload/3/{numbers[item]:08x}-{item}", 1.5)
        for row, (item, label) in enumerate(labels.items())
    ]
    columns = ["annotation_id", "annotator", "choice", "id", "image", "lead_time"]
    return _csv(stem.with_suffix(".csv"), pd.DataFrame(rows, columns=columns))


def label_studio_json(stem, labels):
    def annotation(label, cancelled=False):
        result = {"from_name": "kind", "type": "choices", "value": {"choices": [label]}}
        return {"completed_by": 1, "was_cancelled": cancelled, "result": [result]}

    tasks = [
        {
            "data": {"image": f"/data/local-files/?d={item}"},
            "annotations": [annotation("skipped", True), *map(annotation, filter(None, given))],
            "predictions": [annotation("a model's guess")],
        }
        for item, given in labels.groupby(level=0)
    ]
    return _json(stem.with_suffix(".json"), tasks)


def cvat_xml(stem, labels):
    images = [
        f"<image name={quoteattr(item)}>"
        + "".join(f"<tag label={quoteattr(label)}/>" for label in given if label)
        + "</image>"
        for item, given in labels.groupby(level=0)
    ]
    text = f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>{"".join(images)}</annotations>'
    stem.with_suffix(".xml").write_text(text, encoding="utf-8")
    return stem.with_suffix(".xml")


def cvat_archive(stem, labels):
    with zipfile.ZipFile(stem.with_suffix(".zip"), "w") as archive:
        archive.write(cvat_xml(stem, labels), "annotations.xml")
    return stem.with_suffix(".zip")


LABELS = (label_studio_csv, label_studio_json, cvat_xml, cvat_archive)
