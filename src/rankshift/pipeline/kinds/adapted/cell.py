"""A new head on each cell of a probe or a fine-tuned model, or one pool of any other models."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rankshift.analysis.adapting.adapter import Adapter
from rankshift.errors import InputError, StageError
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import Items, TargetPart, short_hash
from rankshift.pipeline.kinds.adapted import planning
from rankshift.pipeline.kinds.adapted.members import Members
from rankshift.pipeline.kinds.ensemble import count_parameters, has_other_needs
from rankshift.pipeline.local_labels import LocalLabels
from rankshift.pipeline.planning.planner import Kind, Planner
from rankshift.pipeline.store import CellStore
from rankshift.predictions.stored import StoredPredictions
from rankshift.stats.goals import Goal
from rankshift.tracking.placeholder import write_placeholder
from rankshift.training.checkpoints.checkpoint import AdaptedMember, read_checkpoint
from rankshift.training.checkpoints.packing import members_of, pack_adapted
from rankshift.training.fit.job import ADAPTING_VERSION, OnEpoch, Outcome

if TYPE_CHECKING:  # which imports scikit-learn, and every stage plans the study
    from rankshift.pipeline.kinds.adapted.fitting import Fit, Fitting

NEW_HEAD = "head"  # a method, beside those of an `Adapter`


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaptedCell(Kind):
    """Its checkpoint is fitted to all of the site's labels. On whichever target, the patients who
    gave those labels are scored by fits that left them out."""

    verbs = ("adapt", "adapting")

    adapted_to: LocalLabels
    members: Members
    home: Items | None  # the rows from home that a new head is fitted to; None for a pool
    goal: Goal
    _fitting: list[Fitting] = field(default_factory=list, init=False)  # the one under way

    @classmethod
    def plan(cls, name: str, planner: Planner) -> Sequence[Kind]:
        model = planner.settings.models[name]
        if not all(map(planner.cells_of, model.adapt or ())) or model.to not in planner.targets:
            return []  # That error is listed already.
        with planner.at("models", name, "to"):
            members, site = planning.members_and_site(name, planner)
        if not planning.gets_new_head(name, planner):
            return [cls.of(name, planner, members, site, None)]
        ((base, cells),) = members.cells.items()
        return [
            cls.of(name, planner, replace(members, cells={base: (cell,)}), site, cell)
            for cell in cells
        ]

    @classmethod
    def of(
        cls, name: str, planner: Planner, members: Members, site: LocalLabels, base: Cell | None
    ) -> AdaptedCell:
        """With a new head for the cell `base`, or else as a pool."""
        with planner.at("models", name, "adapt"):
            home = planning.home_rows(base, members) if base else None
        goal, needs = planning.goal_of(planner, members.classes), members.networks
        inputs = {
            "adapting version": ADAPTING_VERSION,
            "network": {"members": short_hash(members.key()), "classes": [*members.classes]},
            "site": [site.target, site.items_key, short_hash([*map(members.key, site.parts)])],
            "local labels": site.labels_key,
            "home items": home and home.labelled_key,
            "metric": [goal.metric, *goal.grades],
        }
        sources = {cell.source for cell in needs}
        return cls(
            model=name,
            name=base.name if base else "pool",
            fingerprint_inputs=inputs,
            params={"adapt": ", ".join(members.cells), "to": site.target, "labels": site.count},
            classes=members.classes,
            parts=planning.scored_parts(planner, members),
            validation=planning.validation_part(planner, site),
            needs=needs,
            source=sources.pop() if len(sources) == 1 else None,
            fold=base.fold if base else "",
            seed=base.seed if base else None,
            repeat=base.repeat if base else False,
            adapted_to=site,
            members=members,
            home=home,
            goal=goal,
        )

    def fit(self, store: CellStore, checkpoint: Path, on_epoch: OnEpoch) -> Outcome:
        started, fitting = time.monotonic(), self._work(store)
        fit = fitting.served()
        adapter, site = fit.adapter, self.adapted_to.target
        parameters = count_parameters(self.members.fingerprints(adapter.models), store)
        if self.members.without_network(adapter):
            write_placeholder(checkpoint, {site: short_hash([self.fingerprint, adapter.to_json()])})
        elif fit.head is None:
            packed = [pair for m in adapter.models for pair in self.members.packed(store, m)]
            pack_adapted(packed, adapter, site, checkpoint)
        else:
            card = fitting.probe.model_copy(update={"classes": self.classes, "support": None})
            (model,) = adapter.models
            member = AdaptedMember(card=card, weight=1, model=model, counts_as=self.classes)
            pack_adapted([(member, vars(fit.head))], adapter, site, checkpoint)
        method = NEW_HEAD if fit.head else adapter.method
        adaptation = {"method": method, "adapter": adapter.to_json()}
        return Outcome((), 0, parameters, 0, "", "", time.monotonic() - started, (), adaptation)

    def predict(self, store: CellStore, part: TargetPart) -> StoredPredictions:
        if self.is_outdated(store):
            raise StageError("a model that it adapts was trained anew since\n  Run again.")
        fitting, site = self._work(store), self.adapted_to
        if part is self.validation:
            inputs = fitting.inputs(site.parts, site.rows[site.answers.rows])
            folds = fitting.left_out.folds[site.answers.rows]
        else:
            inputs, folds = fitting.inputs([part]), np.full(len(part.items), -1)
            if (rows := self.left_out_rows(part)).any():
                folds[rows] = fitting.left_out.folds[site.left_out(part.items)[rows]]
        scores = np.empty((len(folds), len(self.classes)))
        for fold in np.unique(folds):
            fit = self._served(store) if fold < 0 else fitting.left_out.fits[fold]
            scores[folds == fold] = inputs.scores(fit, np.flatnonzero(folds == fold))
        names, of_findings = tuple(part.items.frame["item"]), self.members.of_findings
        return StoredPredictions(names, self.classes, None, scores, of_findings=of_findings)

    def adaptation(self, store: CellStore) -> tuple[str, Adapter]:
        """The method that all the labels chose, and its adapter, which is plain for a new head."""
        stored = store.finished(self.fingerprint)["outcome"]["adaptation"]
        return stored["method"], Adapter.from_json(stored["adapter"], self.title)

    def final(self, planner: Planner) -> tuple[Cell, list[str]]:
        if self.home is None:
            self._check_has_networks(planner)
            cell, rules = self, ["It is packed as it is, with no further training."]
        else:
            cell, rules = self._on_final_base(planner)
        networks = [need for need in cell.needs if need.classes]
        seen = [pair for network in networks for pair in network.seen]
        return replace(
            cell,
            parts=(),
            validation=None,
            leaves_out_patients=False,
            seen=tuple(dict.fromkeys([*seen, *self.adapted_to.seen])),
            has_unknown_data=any(network.has_unknown_data for network in networks),
        ), rules

    def prediction_key(self, part: TargetPart) -> str:
        site = self.adapted_to
        if part is self.validation:
            return short_hash([self.fingerprint, part.items.named_key])
        counterparts = site.left_out(part.items)[rows := self.left_out_rows(part)]
        left_out = [self.fingerprint, np.flatnonzero(rows).tolist(), counterparts.tolist()]
        return short_hash([part.items.named_key, self.members.key(part), left_out])

    def definition(self, definitions: Callable[[str], str]) -> Mapping[str, Any]:
        models, site = [*map(definitions, self.members.cells)], self.adapted_to
        return {"adapt": models, "to": [site.items_key, site.labels_key, self.goal.metric]}

    def is_outdated(self, store: CellStore) -> bool:
        return has_other_needs(self, store)

    def remark_on(self, target: str) -> str:
        parts, site = [part for part in self.parts if part.target == target], self.adapted_to
        if any(self.left_out_rows(part).any() for part in parts):
            who = "each patient" + f" who is also at {site.target}" * (target != site.target)
            return (
                f"At {target}, {who} is scored by a fit that left out their labels. The version "
                f"that is served was fitted to all {site.count:,} labels, and has no score there."
            )
        if not all(map(self.members.all_score, parts)):
            return (
                f"At {target}, each item is scored only by the networks that never saw it. The "
                "version that is served pools them all, and has no score there."
            )
        return ""

    def _work(self, store: CellStore) -> Fitting:
        """One for the fit and all its predictions, which thus share the fits of the folds."""
        from rankshift.pipeline.kinds.adapted.fitting import Fitting

        if not self._fitting or self._fitting[0].store is not store:
            self._fitting[:] = [Fitting(store, self.members, self.adapted_to, self.home, self.goal)]
        return self._fitting[0]

    def _served(self, store: CellStore) -> Fit:
        from rankshift.pipeline.kinds.adapted.fitting import Fit
        from rankshift.training.fit.local_findings_head import FindingsHead
        from rankshift.training.fit.local_head import Head

        method, adapter = self.adaptation(store)
        if method != NEW_HEAD:
            return Fit(adapter)
        ((_, tensors),) = members_of(*read_checkpoint(store.checkpoint(self.fingerprint)))
        return Fit(adapter, (FindingsHead if self.members.of_findings else Head)(**tensors))

    def _on_final_base(self, planner: Planner) -> tuple[AdaptedCell, list[str]]:
        site, (model,) = self.adapted_to, self.members.cells
        base, rules = planner.cells[model][0].final(planner)
        unseen = tuple(
            part
            for parts in planner.targets.values()
            for part in parts
            if (part in site.parts or not part.unlabelled)
            and all(part.items.file_set.isdisjoint(items.file_set) for _, items in base.seen)
        )
        if not set(site.parts) <= set(unseen):
            raise InputError(
                f"{planner.where(self.model, 'to')}: the final {model} trains on the items of "
                f"{site.target}, so they can't adapt it\n  Finalize {model} instead."
            )
        base = replace(base, parts=unseen)
        members = replace(self.members, cells={model: (base,)})
        rule = " ".join([f"First {model} trains on all of its source.", *rules])
        return self.of(self.model, planner, members, site, base), [rule]

    def _check_has_networks(self, planner: Planner) -> None:
        where = planner.where(self.model)
        if all(need.classes for need in self.needs):
            return
        if planner.store.record(self.fingerprint) is None:
            raise InputError(f"{where}: it is not adapted yet\n  Run the study: rankshift run")
        if bare := self.members.without_network(self.adaptation(planner.store)[1]):
            raise InputError(
                f"{where}: it needs {', '.join(bare)}, which is predictions only, with no network "
                "to ship\n  Take that out of `adapt`, or pool the models' prediction files with "
                "`rankshift adapt` and `rankshift apply`."
            )
