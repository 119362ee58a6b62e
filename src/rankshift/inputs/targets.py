"""A truth as the analysis's target, with its folds and any given draws."""

import json
from pathlib import Path

import numpy as np

from rankshift.analysis.evidence import Target
from rankshift.errors import InputError, option
from rankshift.inputs.settings import GivenDraws, InputSettings
from rankshift.inputs.truth import Truth, extra_name


def make_target(name: str, truth: Truth, dataset: str, settings: InputSettings) -> Target:
    items = truth.items.assign(dataset=dataset)
    parts = {"": items}
    if settings.fold and (column := extra_name(settings.fold)) in items:
        if len(empty := items.index[items[column] == ""]):
            raise InputError(
                f"{truth.path}, row {empty[0]}: column '{settings.fold}' is empty\n"
                "  Give every item its fold."
            )
        parts = {str(fold): part for fold, part in items.groupby(column)}
    draws = settings.draws.get(name)
    if draws is not None and (truth.unlabelled or len(parts) > 1):
        raise InputError(
            f"{truth.path} has folds or rows without a label, so given draws don't fit it\n"
            f"  Leave out {option('--draws')}, to have them drawn."
        )
    return Target(
        name,
        parts,
        final=name in settings.final,
        held_out_of="source" if name == settings.held_out else None,
        excluded={"no label": truth.unlabelled} if truth.unlabelled else {},
        draws=None if draws is None else _read_draws(draws, truth),
    )


def _read_draws(source: GivenDraws | Path | str, truth: Truth) -> GivenDraws:
    where = source if isinstance(source, Path | str) else "draws"
    fault = InputError(
        f"{where} is no list of two or more draws from the {len(truth.items):,} rows of "
        f"{truth.path}\n  Give JSON such as [[0, 2], [1, 2]], counting rows from 0."
    )
    try:
        listed = json.loads(Path(source).read_bytes()) if isinstance(source, Path | str) else source
        draws = [np.asarray(draw) for draw in listed]
    except OSError as error:
        raise InputError(f"{where} can't be read: {error.strerror}\n  Check the path.") from None
    except (ValueError, TypeError, RecursionError):
        raise fault from None
    if len(draws) < 2 or not all(
        draw.ndim == 1
        and draw.dtype.kind in "iu"
        and 0 <= draw.min() <= draw.max() < len(truth.items)
        for draw in draws
    ):
        raise fault
    return [draw.tolist() for draw in draws]
