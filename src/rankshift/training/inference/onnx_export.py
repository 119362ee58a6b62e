"""Writing an image model as an ONNX file, with its normalisation and softmax or sigmoid inside."""

import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rankshift import files
from rankshift.analysis.decision_rule import FindingsRule, Rule
from rankshift.errors import InputError, StageError, first_line
from rankshift.installation import require_extra
from rankshift.training.checkpoints.checkpoint import AdaptedCard
from rankshift.training.inference.embedding import features_of
from rankshift.training.inference.pooling import adapted_probabilities
from rankshift.training.inference.prediction import Classifier
from rankshift.training.inference.scorers import ProbeScorer
from rankshift.training.runtime.device_choice import using_device
from rankshift.training.runtime.devices import Device, deterministic

ONNX_FORMAT = 1  # of the inputs, the output and the metadata
OUTPUTS = ("probabilities", "positive_score", "decision")  # the last two need a decision rule
FINDINGS_FORMAT, FINDINGS_OUTPUTS = 2, ("probabilities", "decision")
TOLERANCE = 1e-4
MAX_BYTES = 2**31 - 2**24  # a protobuf message holds 2 GiB


class ServedModel(nn.Module):
    """From RGB images in 0..1, one batch per way of resizing, to probabilities."""

    def __init__(self, classifier: Classifier, rule: Rule | None = None) -> None:
        super().__init__()
        self.classifier, self.rule = classifier, rule
        resizings = (card.preprocessing.resizing for card in classifier.card.cards)
        self.resizings = list(dict.fromkeys(resizings))
        networks: list[nn.Module] = []
        for _, scorer in classifier.members:
            if isinstance(scorer, ProbeScorer):
                networks += [scorer.backbone.network, scorer.head]
            else:
                networks.append(scorer.network)
        self.networks = nn.ModuleList(dict.fromkeys(networks))

    def forward(self, *batches: Tensor) -> tuple[Tensor, ...]:
        probabilities = self._probabilities(batches)
        if self.rule is None:
            return (probabilities,)
        # The exporter would store a plain number in single precision.
        double = partial(torch.tensor, dtype=torch.float64)
        decided = self.rule.decide(probabilities.double(), self.classifier.classes, double)
        return probabilities, *(decided[1:] if isinstance(self.rule, FindingsRule) else decided)

    @property
    def output_names(self) -> list[str]:
        names = FINDINGS_OUTPUTS if isinstance(self.rule, FindingsRule) else OUTPUTS
        return list(names if self.rule else names[:1])

    def _probabilities(self, batches: Sequence[Tensor]) -> Tensor:
        classifier, by_member = self.classifier, self._logits(batches)
        if isinstance(card := classifier.card, AdaptedCard):
            scores = [card.probabilities_of(logits.double()) for logits in by_member]
            return adapted_probabilities(card, scores, torch).float()
        shares = []
        for (weight, scorer), logits in zip(classifier.members, by_member, strict=True):
            padded = nn.functional.pad(card.probabilities_of(logits), (0, 1))
            shares.append(weight * padded[:, classifier.columns_of(scorer.card)])
        return sum(shares[1:], shares[0])

    def _logits(self, batches: Sequence[Tensor]) -> list[Tensor]:
        features: dict[str, Tensor] = {}
        by_member = []
        for _, scorer in self.classifier.members:
            preprocessing = scorer.card.preprocessing
            mean, std = torch.tensor([preprocessing.mean, preprocessing.std])[:, :, None, None]
            images = (batches[self.resizings.index(preprocessing.resizing)] - mean) / std
            if isinstance(scorer, ProbeScorer):
                if (key := scorer.backbone.key) not in features:
                    features[key] = features_of(scorer.backbone.network, images)
                by_member.append(scorer.head(features[key]))
            else:
                by_member.append(scorer.network(images))
        return by_member


def export_onnx(
    checkpoint: Path,
    out: Path,
    metadata: Mapping[str, str] | None = None,
    *,
    backbones: Path | None = None,
    trust_code: bool = False,
    rule: Rule | None = None,
) -> None:
    """Writes `out`, if ONNX Runtime then gives PyTorch's probabilities.

    Each input is float32 (batch, 3, size, size), and the output (batch, classes). `metadata` is
    added to the file's. A `rule` adds the outputs of a score and a decision, each (batch,), or
    for findings that of decisions (batch, findings). Other keywords are as in `Classifier.load`.
    """
    require_extra("onnx")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import, which the exporter may cause
    with using_device("cpu"):
        classifier = Classifier.load(checkpoint, backbones=backbones, trust_code=trust_code)
    if classifier.card.media == "clip":
        raise InputError(
            f"{checkpoint} is a sequence model, which can't be written as ONNX\n"
            "  Use it through `rankshift predict`, or choose an image model."
        )
    model = Device("cpu", "float32", channels_last=False).move(ServedModel(classifier, rule)).eval()
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > MAX_BYTES:
        raise InputError(
            f"{checkpoint} has more weights than the 2 GB that one ONNX file holds\n"
            "  Choose a smaller model, or an ensemble with fewer members."
        )
    count = len(model.resizings)
    names = ["image"] if count == 1 else [f"image_{index}" for index in range(count)]
    with using_device("cpu"), deterministic(), torch.no_grad(), files.atomic(out) as staged:
        torch.manual_seed(0)
        try:
            _write(model, names, {**(metadata or {}), **_metadata(model, names)}, staged)
        except torch.onnx.OnnxExporterError as error:
            raise StageError(
                f"{checkpoint} can't be written as ONNX: {first_line(error.__cause__ or error)}\n"
                "  Its network must pass torch.export: no branch may depend on an image or a batch."
            ) from None
        _verify(model, names, staged, checkpoint)


def _metadata(model: ServedModel, names: Sequence[str]) -> dict[str, str]:
    inputs = {name: asdict(resizing) for name, resizing in zip(names, model.resizings, strict=True)}
    descriptions = (card.preprocessing.describe() for card in model.classifier.card.cards)
    decision = {"decision": json.dumps(model.rule.to_json())} if model.rule else {}
    of_findings = model.classifier.card.of_findings
    return decision | {
        **({"of_findings": "true"} if of_findings else {}),
        "rankshift.format": str(FINDINGS_FORMAT if of_findings else ONNX_FORMAT),
        "classes": json.dumps(model.classifier.classes, ensure_ascii=False),
        "inputs": json.dumps(inputs),
        "preprocessing": " ".join(dict.fromkeys(descriptions))
        + " The normalisation is inside this file: give it float32 values in 0..1.",
    }


def _examples(model: ServedModel, items: int) -> tuple[Tensor, ...]:
    """Smooth random pictures: noise would drive many networks to probabilities of 0 and 1."""
    colours = torch.rand(items, 3, 4, 4)
    sizes = [resizing.size for resizing in model.resizings]
    return tuple(nn.functional.interpolate(colours, size, mode="bilinear") for size in sizes)


def _write(model: ServedModel, names: list[str], metadata: dict[str, str], path: Path) -> None:
    batch = torch.export.Dim("batch")
    with _quiet_exporter():
        program = torch.onnx.export(
            model,
            _examples(model, 2),
            input_names=names,
            output_names=model.output_names,
            dynamic_shapes=(tuple({0: batch} for _ in names),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # tracebacks, with the paths of this machine
    program.model.metadata_props.update(metadata)
    program.save(path, external_data=False)


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns of its internals, and the result is checked here anyway."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)


def _verify(model: ServedModel, names: list[str], path: Path, checkpoint: Path) -> None:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    fix = "Use it through `rankshift predict`, or choose another model."
    for items in (1, 3):  # other sizes than were traced
        batches = _examples(model, items)
        inputs = {name: batch.numpy() for name, batch in zip(names, batches, strict=True)}
        try:
            session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            found = session.run(None, inputs)
        except Exception as error:  # its types share no base
            raise StageError(
                f"ONNX Runtime can't run the export of {checkpoint}: {first_line(error)}\n  {fix}"
            ) from None
        # Without any decision, which may flip at its edge.
        pairs = zip(found[: -1 if model.rule else None], model(*batches), strict=False)
        difference = np.max([np.abs(given - wanted.numpy()).max() for given, wanted in pairs])
        if not difference <= TOLERANCE:
            raise StageError(
                f"as ONNX, {checkpoint} gives probabilities up to {difference:.2g} from "
                f"PyTorch's\n  {fix}"
            )
