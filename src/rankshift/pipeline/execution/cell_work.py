"""Computing one cell: its training, then its predictions. Each step is skipped if stored."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from filelock import FileLock

from rankshift.config.study import HeadSettings
from rankshift.errors import StageError
from rankshift.pipeline.provenance import describe_run, environment
from rankshift.pipeline.store import Store
from rankshift.pipeline.study import Cell, Study
from rankshift.pipeline.workspace import Workspace
from rankshift.predictions.stored import StoredPredictions
from rankshift.progress import say
from rankshift.tracking.address import tracking_uri
from rankshift.tracking.description import RunDescription
from rankshift.training.job import Backbone, Job, Media, SequenceHead


@dataclass(frozen=True)
class CellWork:
    """Complete in itself, so that another process or machine can do it."""

    workspace: Workspace
    fingerprint: str
    ingredients: Mapping[str, object]
    job: Job
    item_sets: Mapping[str, tuple[tuple[str, ...], Media]]  # names and files, by key
    run: RunDescription
    tracking: str | None

    @property
    def name(self) -> str:
        return self.job.name

    def __call__(self) -> None:
        store = Store(self.workspace)
        # Variants that run at once share cells: the second waits, then finds the cell finished.
        with FileLock(self.workspace.lock(self.fingerprint)):
            if store.record(self.fingerprint) is None:
                self._train(store)
            self._predict(store)

    def _train(self, store: Store) -> None:
        from rankshift.tracking.runs import live_run
        from rankshift.training.loop import train

        say(f"training {self.name}")
        with live_run(self.tracking, self.run) as run:
            tags = environment(self.workspace.home)
            run.note({}, tags)
            checkpoint, scratch = store.checkpoint(self.fingerprint), store.unfinished
            outcome = train(
                self.job, checkpoint, scratch / self.fingerprint, self.workspace.cache, run.epoch
            )
            facts = {"ingredients": self.ingredients, "environment": tags}
            store.finish(self.fingerprint, facts | {"outcome": asdict(outcome)})
            run.yield_to_twin(store.hash_of(checkpoint))

    def _predict(self, store: Store) -> None:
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


def job_of(study: Study, cell: Cell, store: Store) -> Job:
    network: Backbone | SequenceHead
    if isinstance(cell.basis, Cell):
        head = study.settings.ranked[cell.model]
        assert isinstance(head, HeadSettings)
        encoder = store.checkpoint(cell.basis.fingerprint)
        network = SequenceHead(head.kind, encoder, head.window, head.width, head.layers)
    else:
        network = cell.basis
    side = cell.side
    validation = side.validation.examples if len(side.validation) else None
    return Job(
        cell.title, network, cell.recipe, cell.seed, side.classes, side.train.examples, validation
    )


def work_for(study: Study, cell: Cell, workspace: Workspace) -> CellWork:
    item_sets = {
        part.items.named_key: (tuple(part.items.frame["item"]), part.items.media)
        for part in cell.parts
    }
    return CellWork(
        workspace,
        cell.fingerprint,
        cell.ingredients,
        job_of(study, cell, Store(workspace)),
        item_sets,
        describe_run(study, cell, workspace),
        tracking_uri(workspace.home),
    )
