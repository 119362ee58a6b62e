"""What metrics are called in a sentence."""

ACRONYMS = {"mcc": "MCC", "mauroc": "mAUROC", "auroc": "AUROC", "ppv": "PPV", "npv": "NPV"}


def metric_name(metric: str) -> str:
    """Such as "macro F1"."""
    return ACRONYMS.get(metric, metric.replace("_", " ").replace("f1", "F1"))
