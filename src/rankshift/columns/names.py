"""What columns are usually called. Those of items are in `readers.tables.names`."""

import re
from collections.abc import Iterable

from rankshift.readers.tables.names import column_key, is_item_name

# In order of preference. Studies rely on it, so a new name goes in `is_label_name`.
LABEL_COLUMNS = (
    *("label", "class_label", "true_label", "true_class", "ground_truth", "truth", "y_true"),
    *("class", "class_name", "label_name", "labels", "gt", "finding_class", "finding"),
    *("diagnosis", "dx", "category", "target", "y"),
)
PREDICTED_COLUMNS = (
    *("predicted_class", "predicted_label", "prediction", "predicted", "pred", "y_pred"),
    *("pred_label", "pred_class", "predictions", "preds", "label_pred", "y_hat", "argmax"),
)
# These tell the rows of a long table apart.
MODEL_COLUMNS = ("model", "model_name", "model_id", "method", "algorithm", "architecture", "team")
RATER_COLUMNS = (
    *("rater", "annotator", "reader", "observer", "rater_id", "annotator_id", "worker"),
    *("reader_id", "rad_id"),
)
SUMMARY_COLUMNS = ("confidence", "conf", "score", "probability", "prob", "max_prob", "max_score")
METADATA_COLUMNS = (
    *("entropy", "uncertainty", "loss", "correct", "sum", "total", "index", "fold", "seed"),
    *("epoch", "frame", "patient", "patient_id", "video", "video_id", "group", "dataset"),
    *("is_correct", "split", "threshold", "weight", *MODEL_COLUMNS),
)

_PROBABILITY_WORDS = frozenset(
    (
        *("prob", "probs", "proba", "probas", "probability", "probabilities", "yprob"),
        *("logit", "logits", "logp", "logprob", "logprobs", "softmax", "sigmoid"),
    )
)
_PREDICTION_WORDS = _PROBABILITY_WORDS | {
    *("pred", "preds", "predict", "predicted", "prediction", "predictions", "hat", "argmax"),
    *("yhat", "ypred"),
}
_CONFIDENCE_WORDS = frozenset(("score", "scores", "conf", "confidence", "confidences"))
# Alone or among fillers they name a model's output, but not in `quality_score`.
_SCORE_WORDS = _CONFIDENCE_WORDS | {"p", "output", "outputs", "out"}
_FILLER = frozenset(("y", "class", "cls", "label", "model", "positive", "pos", "raw", "of", "log"))
_TRUTH_WORDS = frozenset(("true", "truth", "gt", "actual", "gold", "reference", "groundtruth"))


def _keys(*names: str) -> frozenset[str]:
    return frozenset(map(column_key, names))


_LABEL_KEYS = _keys(*LABEL_COLUMNS)
_FURTHER_LABEL_KEYS = _keys("targets", "findings", "finding_labels", "y_test", "y_val", "ytrue")
_METADATA_KEYS = _keys(*METADATA_COLUMNS)
_NO_CLASS_KEYS = _keys(*PREDICTED_COLUMNS, *SUMMARY_COLUMNS) | _LABEL_KEYS | _METADATA_KEYS


def words(name: str) -> set[str]:
    """`prob` and `class` for `probClass_2`."""
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def is_prediction_name(name: str) -> bool:
    """As are `y_pred`, `resnet_prob` and `score`."""
    used = words(name)
    is_score = bool(used & _SCORE_WORDS) and used <= _SCORE_WORDS | _FILLER
    return is_score or bool(used & _PREDICTION_WORDS)


def is_score_name(name: str) -> bool:
    """As are `y_prob` and `score`, which never hold labels."""
    return is_prediction_name(name) and bool(words(name) & (_PROBABILITY_WORDS | _CONFIDENCE_WORDS))


def is_probability_name(name: str) -> bool:
    return bool(words(name) & _PROBABILITY_WORDS)


def is_predicted_label_name(name: str) -> bool:
    """As are `pred` and `predicted_index`."""
    return bool(words(name) & _PREDICTION_WORDS) and not is_score_name(name)


def is_score_affix(affix: str) -> bool:
    """Whether this text around a class's name marks its score, as `prob_class_` and `LABEL_` do."""
    used = words(affix)
    return used <= _PREDICTION_WORDS | _SCORE_WORDS | _FILLER and used != {"model"}


def is_truth_name(name: str) -> bool:
    """Whether the name means the truth even in a prediction file, as `label` does not."""
    return bool(words(name) & _TRUTH_WORDS) and not is_prediction_name(name)


def is_label_name(name: str) -> bool:
    """Whether a truth table's labels may go by this name."""
    used = words(name)
    is_plain_truth = is_truth_name(name) and used <= _TRUTH_WORDS | _FILLER | {"labels", "ground"}
    is_plain_truth &= not any(map(str.isdecimal, name))  # `y_true_0` is one-hot
    return is_plain_truth or column_key(name) in _LABEL_KEYS | _FURTHER_LABEL_KEYS


def is_metadata_name(name: str) -> bool:
    return column_key(name) in _METADATA_KEYS or is_item_name(name)


def may_name_a_class(name: str) -> bool:
    return column_key(name) not in _NO_CLASS_KEYS and not is_item_name(name)


def quoted(names: Iterable[str], most: int = 8) -> str:
    """`'a', 'b' and 3 more`, for messages."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"'{name[:60]}'" for name in names[:most]) + more
