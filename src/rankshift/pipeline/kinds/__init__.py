"""The kinds of model. Each is a subclass of `Kind`, in a file of its own."""

from rankshift.pipeline.kinds.adapted.cell import AdaptedCell
from rankshift.pipeline.kinds.ensemble import EnsembleCell
from rankshift.pipeline.kinds.fine_tuned import FineTunedCell
from rankshift.pipeline.kinds.head import HeadCell
from rankshift.pipeline.kinds.predictions import PredictionsCell
from rankshift.pipeline.kinds.probe import ProbeCell
from rankshift.pipeline.kinds.trained import TrainedCell
from rankshift.pipeline.planning.planner import Kind

# By the names in `config.models.KIND_KEYS`.
KINDS: dict[str, type[Kind]] = {
    "fine-tuned": FineTunedCell,
    "head": HeadCell,
    "probe": ProbeCell,
    "trained": TrainedCell,
    "predictions": PredictionsCell,
    "ensemble": EnsembleCell,
    "adapt": AdaptedCell,
}
