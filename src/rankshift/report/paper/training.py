"""The methods paragraph on training, class imbalance and adapting, and a table of each model.

The paragraph's length doesn't grow with the models: what many of them differ in is in the table.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from rankshift.analysis.cohorts.cohort import Role
from rankshift.analysis.training_facts import Adapting, Development, Split, Training
from rankshift.datasets.dropped import Step
from rankshift.report.blocks import Block, Folded, Passage, ReportTable
from rankshift.report.paper.recipes import NONE, as_run, aspects, of_model
from rankshift.report.view import ReportView
from rankshift.report.words import Nouns, capital, clauses, count, listing

MOST_VARIANTS = 3  # of one setting, that a sentence tells apart
MOST_NAMED = 4
IN_THE_TABLE = "as the table of models shows"
KINDS = {
    "fine-tuned": "trained",
    "probe": "linear probe",
    "head": "sequence model",
    "ensemble": "ensemble",
    "trained": "trained elsewhere",
    "predictions": "predictions only",
    "adapt": "adapted",
}
STARTS = {
    "pretrained": "pretrained weights",
    "random": "random weights",
    "file": "weights that we supplied",
    "code": "the weights that our own code gives",
    None: "",
}
BASICS = ("Optimiser", "Schedule", "Loss")
SEQUENCE_MODELS = {"gru": "a GRU", "transformer": "a transformer"}
SETTINGS = {"lr": "learning rate", "head_lr": "head's learning rate", "keep": "epoch to keep"}

Models = Sequence[Training]


def training(lead: ReportView, development: Development) -> Iterator[Block]:
    if not development.models:
        yield (
            "Predictions and scores don't say how their models were trained or adapted, so this "
            "report has no such paragraph. A study's own report does."
        )
        return
    development = _with_titles(lead, development)
    yield Passage("methods-training", " ".join(_sentences(lead, development)))
    if not development.splits and any(model.source for model in development.models):
        yield (
            "The registry doesn't record how the data were split, whether settings were tuned, or "
            "what adapting chose. The study's own report says so."
        )
    yield Folded("The table of models", [_table(development)])


def _with_titles(lead: ReportView, development: Development) -> Development:
    flow = lead.results.flow
    titles = {
        role: dict(zip(t["name"], t["title"], strict=True)) for role, t in flow.groupby("role")
    }
    sources = titles.get(Role.TRAINING, {})
    sites = titles.get(Role.TARGET, {}) | titles.get(Role.UNLABELLED, {})
    names = {model.model: model.title or model.model for model in development.models}

    def titled(model: Training) -> Training:
        site = model.adapting
        return replace(
            model,
            model=names.get(model.model, model.model),
            members=[names.get(member, member) for member in model.members],
            source=sources.get(model.source, model.source),
            adapting=site and replace(site, site=sites.get(site.site, site.site)),
        )

    splits = [replace(s, source=sources.get(s.source, s.source)) for s in development.splits]
    return replace(development, models=list(map(titled, development.models)), splits=splits)


def _sentences(lead: ReportView, development: Development) -> Iterator[str]:
    nouns, flow = lead.nouns, lead.results.flow
    is_capped = ((flow["role"] == Role.TRAINING) & (flow["step"] == Step.CAP)).any()
    of_kind: dict[str, list[Training]] = defaultdict(list)
    for model in development.models:
        of_kind[model.kind].append(model)
    for split in development.splits:
        yield from _split(nouns, split, development.of_findings)
    if networks := of_kind["fine-tuned"]:
        yield f"We trained {count(len(networks), 'model')} {_networks(networks)}."
    if heads := of_kind["head"]:
        kinds = " or ".join(dict.fromkeys(SEQUENCE_MODELS[head.network] for head in heads))
        yield (
            f"For {_who(heads)}, we trained {kinds} on windows of "
            f"{_range(head.window or 0 for head in heads)} frames, which "
            f"{listing(dict.fromkeys(head.members[0] for head in heads))} had embedded."
        )
    if by_recipe := [*networks, *heads]:
        yield from _recipes(nouns, by_recipe, development.of_findings)
        yield from _seeds(by_recipe)
    if probes := of_kind["probe"]:
        yield from _probes(nouns, probes, development.of_findings)
    if is_capped:
        label = "finding" if development.of_findings else "class"
        yield f"Before any fitting, a cap per {label} had undersampled the training data."
    yield from _data([*by_recipe, *probes], names_source=len(development.splits) != 1)
    yield from _ensembles(of_kind["ensemble"])
    yield from _from_elsewhere([*of_kind["trained"], *of_kind["predictions"]])
    yield from _adapted(nouns, of_kind["adapt"])


def _who(models: Models) -> str:
    if len(models) > MOST_NAMED:
        return count(len(models), "model")
    return listing(model.model for model in models)


def _were(models: Models) -> str:
    return f"{_who(models)} {'was' if len(models) == 1 else 'were'}"


def _range(numbers: Iterable[float], form: str = ".3g") -> str:
    values = sorted(set(numbers))
    ends = dict.fromkeys(f"{value:{form}}" for value in (values[0], values[-1]))
    return (" or " if len(values) == 2 else " to ").join(ends)


def _variants(models: Models, phrase: Callable[[Training], str]) -> dict[str, list[Training]]:
    """The commonest first."""
    found = defaultdict(list)
    for model in models:
        found[phrase(model)].append(model)
    return dict(sorted(found.items(), key=lambda pair: -len(pair[1])))


def _varying(models: Models, phrase: Callable[[Training], str]) -> str:
    """Such as "AdamW", or "SGD for a and b, and AdamW for the others"."""
    (usual, most), *others = _variants(models, phrase).items()
    if not others:
        return usual
    if len(others) >= MOST_VARIANTS:
        return IN_THE_TABLE
    last = f"{usual} for {'the others' if len(most) > 1 else _who(most)}"
    return clauses([*(f"{text} for {_who(own)}" for text, own in others), last])


def _split(nouns: Nouns, split: Split, of_findings: bool) -> Iterator[str]:
    label = "finding" if of_findings else "class"
    folds, test = count(split.of_folds, "fold"), f"about {split.test or 0:.0%} for testing"
    hows = {
        "folds": f"was split into {folds} for cross-validation, stratified by {label}",
        "shares": f"was split once, stratified by {label}, with {test}",
        "kappa": f"was split once, stratified by the raters' agreement, with {test}",
        "given": "was split as given with the data" + f", in {folds}" * (split.of_folds > 1),
        "leave_one_out": f"was split into {folds}, each holding out one {split.by}",
        "like": f"was split like {split.by}",
    }
    text = f"The development set {split.source} {hows[split.how]}"
    if split.validation:
        whole = "all" if split.test else "each training split"
        text += f", and about {split.validation:.0%} of {whole} was set aside for validation"
    yield text + f"; we ran {split.folds} of the folds" * (split.folds < split.of_folds) + "."
    if split.shared_groups:
        who = count(split.shared_groups, nouns.group)
        yield f"The splits were not disjoint: {who} had {nouns.items} in more than one."
    elif not split.has_ungrouped:
        yield nouns.fill(
            "No {group} was in two splits of one fold."
            if split.of_folds > 1
            else "No {group} was in two splits."
        )
    if split.has_ungrouped:
        yield nouns.fill(
            "{Items} without a known {group} could not be kept apart by {group}.",
            Items=capital(nouns.items),
        )
    if split.cap:
        yield f"Training {nouns.items} were capped at {split.cap:,} per {label}, drawn at random."


def _networks(models: Models) -> str:
    names = list(dict.fromkeys(model.network for model in models))
    which = (
        listing(names, 99) if len(names) <= 2 * MOST_NAMED else count(len(names), "architecture")
    )
    text = f"based on {which}"
    if all(sizes := [model.size or 0 for model in models]):
        text += f", at an input size of {_range(sizes, 'd')} pixels"
    starts = _varying(models, lambda model: STARTS[model.start])
    return f"{text}, {'with weights' if starts == IN_THE_TABLE else 'from'} {starts}"


def _recipes(nouns: Nouns, models: Models, of_findings: bool) -> Iterator[str]:
    phrases = {title: partial(of_model, aspect) for title, aspect in aspects(of_findings).items()}
    said = {title: _varying(models, phrase) for title, phrase in phrases.items()}
    recipes = [as_run(recipe) for model in models for recipe in model.recipes]
    limit = "up to " * any(recipe.patience for recipe in recipes)
    epochs = _range((recipe.epochs for recipe in recipes), "d")
    yield (
        f"Training ran for {limit}{epochs} {'epoch' if epochs == '1' else 'epochs'} in batches of "
        f"{_range((recipe.batch_size for recipe in recipes), 'd')}, with a learning rate of "
        f"{_range(recipe.lr for recipe in recipes)} and a weight decay of "
        f"{_range(recipe.weight_decay for recipe in recipes)}."
    )
    validated = (m for m in models if all(recipe.needs_validation for recipe in m.recipes))
    kept = [epoch for model in validated for epoch in model.epochs_kept]
    chosen = f" Where validation decided, that was epoch {_range(kept, 'd')}." if kept else ""
    sentences = {
        "Optimiser": "The optimiser was {}.",
        "Schedule": "The learning rate was {}.",
        "Loss": "The loss was {}.",
        "Layers": "We updated {}.",
        "Standardised by": "Inputs were standardised by {}.",
        "Augmentation": "Augmentation was {}.",
        "Kept": "We kept {}." + chosen,
        "Imbalance": "The correction for class imbalance was {}.",
    }
    if all(len(_variants(models, phrases[title])) == 1 for title in BASICS):
        text = "The optimiser was {}, the learning rate was {}, and the loss was {}."
        yield text.format(*(said[title] for title in BASICS))
        sentences = {title: text for title, text in sentences.items() if title not in BASICS}
    nothing = {
        "Augmentation": "We used no augmentation.",
        "Imbalance": "Neither the batches nor the loss corrected for class imbalance.",
    }
    for title, sentence in sentences.items():
        if said[title] != IN_THE_TABLE:
            yield nothing[title] if said[title] == NONE else sentence.format(said[title])
    if said["Imbalance"] != NONE:
        yield "The probabilities of these models were not recalibrated."
    subjects = {
        "Standardised by": "standardisation",
        "Kept": "epoch that was kept",
        "Layers": "layers that were updated",
        "Imbalance": "correction for class imbalance",
    }
    if varied := [subjects.get(t, t.lower()) for t in sentences if said[t] == IN_THE_TABLE]:
        yield f"The {listing(varied, 99)} varied, {IN_THE_TABLE}."
    if tuned := [model for model in models if model.tuned]:
        keys = dict.fromkeys(key for model in tuned for key in model.tuned)
        names = listing((SETTINGS.get(key, key.replace("_", " ")) for key in keys), 99)
        yield (
            f"For {_who(tuned)}, we tuned the {names} in each fold, on a validation share of "
            f"that fold's training {nouns.items}."
        )


def _probes(nouns: Nouns, models: Models, of_findings: bool) -> Iterator[str]:
    yield f"We fitted {count(len(models), 'linear probe')} {_networks(models)}."
    weights = "without class weights"
    if of_findings:
        weights = "per finding, with its positives weighted to balance its negatives"
    yield (
        f"A probe was an L2-penalised logistic regression on the frozen network's standardised "
        f"features, {weights}. Its penalty was chosen by cross-validation on the training "
        f"{nouns.items}, where they allowed it."
    )


def _data(models: Models, names_source: bool) -> Iterator[str]:
    """Of the models that were fitted to a source."""
    if not models:
        return
    if names_source or any(model.labels for model in models):
        data = _varying(models, _source)
        yield f"The training data {'or labels varied,' if data == IN_THE_TABLE else 'were'} {data}."
    if len({(model.source, model.folds) for model in models}) > len({m.source for m in models}):
        folds = _varying(models, lambda model: count(model.folds, "fold"))
        yield f"We ran {'folds ' * (folds == IN_THE_TABLE)}{folds}."


def _seeds(models: Models) -> Iterator[str]:
    seeds = _varying(models, lambda model: count(len(model.seeds), "seed"))
    per_fold = " in each fold" * any(model.folds > 1 for model in models)
    yield f"Training{per_fold} used {'seeds ' * (seeds == IN_THE_TABLE)}{seeds}."
    if repeated := [model for model in models if model.repeats]:
        yield f"Further seeds of {_who(repeated)} served only to measure the spread between runs."


def _source(model: Training) -> str:
    return model.source + f" with the labels “{model.labels}”" * bool(model.labels)


def _ensembles(models: Models) -> Iterator[str]:
    if len(models) > MOST_VARIANTS:
        yield f"Each of {len(models)} ensembles averaged its members' probabilities."
    for model in models if len(models) <= MOST_VARIANTS else ():
        members = listing(model.members, MOST_NAMED + 1)
        yield f"The ensemble {model.model} averaged the probabilities of {members}."
    if models:
        yield "That mean ran over the folds and seeds that had not trained on what was scored."


def _from_elsewhere(models: Models) -> Iterator[str]:
    if not models:
        return
    yield (
        f"Of the models, {_were(models)} trained outside this study, and evaluated without "
        "further training."
    )
    if unknown := [
        model for model in models if model.trained_on is not None and not model.trained_on
    ]:
        yield f"We did not check the training data of {_who(unknown)} for overlap with our data."


def _adapted(nouns: Nouns, models: Models) -> Iterator[str]:
    alike: dict[Adapting, list[Training]] = defaultdict(list)
    for model in models:
        assert model.adapting is not None
        alike[replace(model.adapting, kept_plain=None)].append(model)
    for how, own in alike.items():
        labels = count(how.labels, "label") if how.labels else f"its {nouns.items} but no labels"
        labels += f" from {count(how.groups, nouns.group)}" if how.groups else ""
        bases = listing(dict.fromkeys(name for model in own for name in model.members), MOST_NAMED)
        yield (
            f"To make {_who(own)}, we adapted {bases} to {how.site} with {labels}, "
            f"{_method(nouns, how, own)}."
        )
    if labelled := [model for model in models if model.adapting and model.adapting.labels]:
        yield from _with_labels(nouns, labelled)


def _method(nouns: Nouns, how: Adapting, models: Models) -> str:
    if how.new_head:
        rows = nouns.fill("the training {items}")
        rows += " and those labels, with equal weight for both" * bool(how.labels)
        return (
            "by standardising the frozen network's features per site, there over all its "
            f"{nouns.items}, and fitting a new last layer to {rows}"
        )
    is_pool = any(len(model.members) > 1 for model in models)
    if how.labels:
        return f"by {'weighting the models and ' * is_pool}rescaling the probabilities"
    return "by pooling the models with equal weights" if is_pool else "which changed nothing"


def _with_labels(nouns: Nouns, models: Models) -> Iterator[str]:
    facts = [(model, model.adapting) for model in models if model.adapting]
    if sites := listing(dict.fromkeys(how.site for _, how in facts if how.was_asked)):
        yield (
            f"At {sites}, the {nouns.items} to label were drawn with unequal probabilities, which "
            "favoured those that could move the models' scores most."
        )
    yield (
        "Adapting aimed at good decisions, for which it may reweight the classes, so the adapted "
        "probabilities are not risks."
    )
    text = "Cross-validation on the labels chose between adapting and the plain model"
    if all(how.kept_plain is not None for _, how in facts):
        kept, fits = sum(how.kept_plain or 0 for _, how in facts), sum(m.cells for m in models)
        text += f", and kept the plain one in {kept} of {count(fits, 'fit')}"
    yield f"{text}."
    yield nouns.fill(
        "The labelled {items} were scored by fits that left out their own {group}, where that "
        "was known."
    )
    if sites := listing(dict.fromkeys(how.site for _, how in facts if how.is_optimistic)):
        yield f"It was not known for all at {sites}, so the scores there are optimistic."


def _table(development: Development) -> ReportTable:
    models, seeds = development.models, partial(listing, most=99)
    columns: dict[str, Callable[[Training], object]] = {
        "Model": lambda model: model.model,
        "Kind": lambda model: KINDS[model.kind],
        "Network": lambda model: model.network,
        "Made from": lambda model: listing(model.members, 99),
        "Adapted to": lambda model: model.adapting and model.adapting.site,
        "Start": lambda model: STARTS[model.start],
        "Size": lambda model: model.size,
        "Data": lambda model: _source(model) or listing(model.trained_on or (), 99),
        "Folds": lambda model: model.folds,
        "Seeds": lambda model: seeds(map(str, model.seeds)) if model.recipes else "",
    }
    for title, aspect in aspects(development.of_findings).items():
        if len({of_model(aspect, model) for model in models if model.recipes}) > 1:
            columns[title] = partial(of_model, aspect)
    cells: Mapping[str, list[object]] = {
        title: [cell(model) or None for model in models] for title, cell in columns.items()
    }
    frame = pd.DataFrame(cells, dtype=object).dropna(axis=1, how="all")
    caption = "How each model was made. Settings that all share are in the text."
    return ReportTable(frame, caption, "training", is_long=True)
