"""Computing one cell: its training, then its predictions. Each step is skipped if stored."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from filelock import FileLock

from rankshift.config.study import HeadSettings
from rankshift.errors import StageError
from rankshift.pipeline.provenance import describe_run, version_tags
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import Cell, Study
from rankshift.pipeline.workspace import Workspace
from rankshift.predictions.stored import StoredPredictions
from rankshift.progress import say
from rankshift.tracking.description import RunDescription
from rankshift.training.job import Backbone, Job, Media, SequenceHead


@dataclass(frozen=True)
class CellTask:
    """Self-contained, so that it can be pickled and run by another process or machine."""

    name: str
    workspace: Workspace
    fingerprint: str
    fingerprint_inputs: Mapping[str, object]
    job: Job
    item_sets: Mapping[str, tuple[tuple[str, ...], Media]]  # names and files, by key
    run: RunDescription
    tracking: str | None

    def __call__(self) -> None:
        # The cache is a SQLite file, which workers on several machines must not share.
        store = CellStore(self.workspace, cache_hashes=False)
        # Variants that run at once share cells: the second waits, then finds the cell finished.
        with FileLock(self.workspace.lock_file(self.fingerprint)):
            if store.record(self.fingerprint) is None:
                self._train(store)
            self._predict(store)

    def _train(self, store: CellStore) -> None:
        from rankshift.tracking.runs import live_run
        from rankshift.training.loop import train

        say(f"training {self.name}")
        with live_run(self.tracking, self.run) as run:
            tags = version_tags(self.workspace.home)
            run.log({}, tags)
            checkpoint = store.checkpoint(self.fingerprint)
            scratch = store.unfinished_dir / self.fingerprint
            outcome = train(self.job, checkpoint, scratch, self.workspace.cache, run.epoch)
            details = {"ingredients": self.fingerprint_inputs, "environment": tags}
            store.finish(self.fingerprint, details | {"outcome": asdict(outcome)})
            run.discard_if_duplicate(store.hash_of(checkpoint))

    def _predict(self, store: CellStore) -> None:
        record = store.record(self.fingerprint)
        if record is None:
            raise StageError(f"{self.name}: its checkpoint vanished\n  Run again.")
        counts = Counter(self.job.train.labels)
        support = tuple(counts[name] for name in self.job.classes)
        for key, (names, media) in self.item_sets.items():
            if store.predictions(record["checkpoint"], key) is None:
                from rankshift.training.inference import predict

                scores = predict(store.checkpoint(self.fingerprint), media, self.workspace.cache)
                with store.new_predictions(record["checkpoint"], key) as path:
                    StoredPredictions(names, self.job.classes, support, scores).write(path)


def training_job(study: Study, cell: Cell, store: CellStore) -> Job:
    network: Backbone | SequenceHead
    if isinstance(cell.base, Cell):
        head = study.settings.ranked[cell.model]
        assert isinstance(head, HeadSettings)
        encoder = store.checkpoint(cell.base.fingerprint)
        network = SequenceHead(head.kind, encoder, head.window, head.width, head.layers)
    else:
        network = cell.base
    data = cell.data
    validation = data.validation.examples if len(data.validation) else None
    return Job(
        cell.title, network, cell.recipe, cell.seed, data.classes, data.train.examples, validation
    )


def cell_task(study: Study, cell: Cell, workspace: Workspace, tracking: str | None) -> CellTask:
    """`tracking` is the MLflow store to log to during training, if any."""
    item_sets = {
        part.items.named_key: (tuple(part.items.frame["item"]), part.items.media)
        for part in cell.parts
    }
    job, run = training_job(study, cell, CellStore(workspace)), describe_run(study, cell, workspace)
    inputs = cell.fingerprint_inputs
    return CellTask(job.name, workspace, cell.fingerprint, inputs, job, item_sets, run, tracking)
