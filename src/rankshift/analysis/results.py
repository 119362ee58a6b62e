"""What the analysis finds: tidy tables, from which every report is drawn.

A table that doesn't apply is empty but has its columns. A figure that doesn't exist is NaN, and
absent text is "". Higher scores are better, rank 1 is best, and tied models share the mean rank.
`low` and `high` bound a 95% interval. A target may lack a space, and a model may lack a target,
a space or mAUROC: those rows are absent. Targets and models keep the order of the evidence.
`unreliable` marks an interval that can't be trusted, and `note` says why.
"""

# ruff: noqa: RUF009  (`result_table` makes a `field`)
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from rankshift.analysis.acceptance import ACCEPTANCE_COLUMNS
from rankshift.analysis.facts import Caveat
from rankshift.analysis.result_tables import NEXT_STEP_COLUMNS, ResultTables, result_table
from rankshift.config.analysis import Options
from rankshift.output import Outputs, has_text

SUMMARY = "rankshift-results.json"  # `--out` may hold a results.json of the user's
TIE = " | "  # joins the names of tied winners

CORRELATION_COLUMNS = (
    "models spearman p_t p_permutation kendall low_groups high_groups low_models high_models "
    "ceiling note unreliable"
)
_AT_SPECIFICITY = "sensitivity specificity model_sensitivity difference low high"
_REGRET_COLUMNS = "model tied rank models value regret low high optimistic unreliable"
_VERDICT_COLUMNS = (
    "choice space metric model target status behind behind_high margin optimistic rival "
    "more_groups tied_with unreliable note rival_lead without"
)


@dataclass(frozen=True)
class Results(ResultTables):
    """The result tables, and the label space and metric that the report leads with."""

    command = "compare"
    main_tables = ("scores", "agreement", "selection", "next_steps")

    options: Options
    space: str  # the one to lead with
    metric: str  # the one to lead with
    spaces: tuple[str, ...]  # all that occur, the leading one first
    metrics: tuple[str, ...]  # all that occur
    selected_on: str | None  # the target that the headline chooses on; None if all are final
    left_out: Mapping[str, str] = field(default_factory=dict)  # unranked models, with the reason
    synthetic: bool = False
    # The name of the `Reason` for each text that `note` columns may hold, unless it names a model.
    note_reasons: Mapping[str, str] = field(default_factory=dict)

    # One row per target. `title` falls back to the name. `groups` counts what is resampled, an
    # item without a group being one; `ungrouped` counts such items. An `external` target is
    # of another dataset than the one that chooses.
    targets: pd.DataFrame = result_table(
        "target title final held_out_of parts items groups ungrouped external"
    )

    # One row per ranked model. `title` falls back to the name; `seeds` leaves repeats out.
    models: pd.DataFrame = result_table("model title source parameters folds seeds")

    # One row per label space. One at another class mix has its `base` space and the mix's name.
    label_spaces: pd.DataFrame = result_table("space base mix yes_no task")

    # What is scored in each space. `excluded` totals the rows of `exclusions`.
    counts: pd.DataFrame = result_table("target space items groups classes excluded")
    exclusions: pd.DataFrame = result_table("target space reason items")
    class_counts: pd.DataFrame = result_table("target space label items groups")

    # From listed to used, in order, for each `role` of `cohorts/cohort.py`. The first and the last
    # `step` are totals, and the others count what leaves. Only named groups count, and one leaves
    # with its last item. A `fold` of "" stands for all folds together.
    flow: pd.DataFrame = result_table(
        "role name title fold step detail items groups items_left groups_left partly_grouped"
    )

    # The items that are used, and the named groups with any of them. `cohorts/characteristics.py`
    # has the kinds.
    characteristics: pd.DataFrame = result_table(
        "role name title kind column value items groups q1 median q3"
    )

    # Two choices, "home" and "recommended", judged on every target in the leading space and
    # metric, or its stand-in. These are the two models' `standings`, with about how many
    # `more_groups` would settle an unknown one.
    verdict: pd.DataFrame = result_table(_VERDICT_COLUMNS)

    # The same for every space, and every metric that needs no stand-in.
    verdict_by_metric: pd.DataFrame = result_table(_VERDICT_COLUMNS)

    # Every model's `status`: "holds", "fails" or "unknown". `behind` is the best score that isn't
    # `set_aside` minus the model's, and `behind_high` its one-sided 95% bound. `rival` is the model
    # that the status turns on, and `note` says why it is unknown. All figures are `without` the
    # items of these thin classes, which are joined by TIE.
    standings: pd.DataFrame = result_table(
        "target space metric model status behind behind_high rival rival_lead set_aside without "
        "unreliable note"
    )

    # The metrics by which no model is chosen, why not, and the one that it is `chosen_by` instead.
    stand_ins: pd.DataFrame = result_table("space metric chosen_by note")

    # What each rule takes, given every target that may choose. Tied models are joined by TIE.
    rule_picks: pd.DataFrame = result_table("space metric rule model")

    # Scores to check. The `kind` "perfect" steers no choice. With "constant", the model answers
    # `label` for `called` of the `items`, though it works on another target.
    suspects: pd.DataFrame = result_table("target model kind label called items")

    # Each requirement of `options.good_enough`. `low` and `high` hold for all rows at once, and are
    # NaN where they can't be trusted. `status` is "met", "missed" or "unknown". A metric of one
    # finding is required of each, and the row is that of the `finding` that decides it.
    acceptance: pd.DataFrame = result_table(f"{ACCEPTANCE_COLUMNS} space finding")

    # What to do now, the most urgent first.
    next_steps: pd.DataFrame = result_table(NEXT_STEP_COLUMNS)

    # `rank_low` to `rank_high` holds for all models at once. `best` marks the winners, and
    # `near_best` those and any that neither only guess nor are shown to be behind. `p_best` is
    # the share of draws won. `varies` says what the interval covers: "groups", "items",
    # "groups and seeds" or "items and seeds". `optimistic`: the threshold was set on this target.
    scores: pd.DataFrame = result_table(
        "target space model metric value low high rank rank_low rank_high "
        "p_best best near_best varies unreliable note optimistic"
    )

    # The share of draws in which a model takes each whole rank; ties are shared out evenly.
    rank_distribution: pd.DataFrame = result_table("target space metric model rank share")

    # Each pair once, the better model as `model_a`. `low` and `high` hold for this pair alone,
    # `low_all` and `high_all` for all pairs and targets; `distinct` is true if those exclude zero.
    # `p_value` is two-sided, for this pair alone, and NaN where the interval is unreliable.
    differences: pd.DataFrame = result_table(
        "target space metric model_a model_b difference low high low_all high_all distinct "
        "unreliable note p_value"
    )

    # Every pair that swaps places: `model_a` leads on `target_a` and trails on `target_b`. Both
    # differences are a minus b. `significant` marks a reversal; the rest are within noise.
    # For a reversal, the next columns repeat the test at the mean of the two class mixes, and
    # `classes` names those that carry most of it, unless one of the pair has a `suspect` score.
    reversals: pd.DataFrame = result_table(
        "space metric target_a target_b model_a model_b difference_a difference_b significant "
        "equal_mix_a equal_mix_b survives_equal_mix classes unreliable suspect"
    )

    # Each class's part of a reversal's two differences, and its `share` of the swing between them.
    reversal_classes: pd.DataFrame = result_table(
        "space metric target_a target_b model_a model_b label difference_a difference_b share"
    )

    # For the largest reversals in the leading space and metric: items of `target` that the
    # `leader` there gets right and the `other` model doesn't.
    disagreements: pd.DataFrame = result_table(
        "space metric target_a target_b model_a model_b target leader other item label "
        "other_predicts"
    )

    # A model's score on `target_b` minus that on `target_a`, split without remainder.
    gaps: pd.DataFrame = result_table(
        "space metric target_a target_b model gap class_mix within_classes"
    )

    # Each pair of targets once. Spearman's rho has an interval over groups (these models, other
    # patients) and one over models (Bonett-Wright). `note` says why a cell is empty.
    agreement: pd.DataFrame = result_table(f"space metric target_a target_b {CORRELATION_COLUMNS}")

    # `kind` is "metric", "space", "fold", "seed" or "finding", and `a` and `b` name two of those.
    # `metric` or `space` is "" where it is the kind. `ceiling` is NaN throughout.
    agreement_within: pd.DataFrame = result_table(
        f"kind target space metric a b {CORRELATION_COLUMNS}"
    )

    # A target's agreement with itself: the mean over splits, and that after Spearman-Brown.
    ceilings: pd.DataFrame = result_table("target space metric split_half ceiling")

    # The model chosen on one target and metric, and its rank (of `models`), score and regret on
    # another. `tied` winners are joined by TIE and averaged. The interval is the regret's.
    # `optimistic`: the evaluated target took part in the choice. Final targets never select.
    selection: pd.DataFrame = result_table(
        f"space metric selected_on evaluated_on evaluated_metric {_REGRET_COLUMNS}"
    )

    # The same for each rule: "source_best" (if a target is a source's held-out data),
    # "mean_score", "mean_rank", "worst_regret" (over the other targets), "oracle" and "random"
    # (`model` is ""). `selected_on` joins the targets that the rule saw by TIE.
    rules: pd.DataFrame = result_table(
        f"space metric evaluated_on rule selected_on {_REGRET_COLUMNS}"
    )

    # Choosing on `groups` random groups and scoring on the rest: the mean regret, its 10th and
    # 90th percentile over subsets, and the mean regret of a random choice. `gain` is what the
    # choice scores above a random one, and unlike the regret is measured without bias.
    budget: pd.DataFrame = result_table(
        "target space metric groups regret p10 p90 random gain gain_p10 gain_p90"
    )

    # Each cell's score.
    cells: pd.DataFrame = result_table("target space model fold seed part repeat metric value")

    # Deviations between a model's seeds (repeats included) and between its folds, beside its
    # `gap` to the nearest other model and the deviation between all models.
    spread: pd.DataFrame = result_table(
        "target space model metric seeds seed_sd folds fold_sd gap model_sd"
    )

    # Source against target: the mean over seeds and parts.
    transfer: pd.DataFrame = result_table("source fold model target space metric value")

    # Means over the cells whose part has the class.
    classes: pd.DataFrame = result_table(
        "target space model label items groups sensitivity sensitivity_low sensitivity_high "
        "specificity specificity_low specificity_high precision f1 auroc average_precision "
        "precision_low precision_high f1_low f1_high auroc_low auroc_high sensitivity_unreliable "
        "specificity_unreliable precision_unreliable f1_unreliable auroc_unreliable"
    )

    # Each finding as a yes-or-no question. Of the `items` for which it is scored, `positives` have
    # it, and these lie in so many `groups`.
    findings: pd.DataFrame = result_table(
        "target space model finding metric value low high positives groups items rank unreliable "
        "note optimistic"
    )

    # A reader's `sensitivity`, `specificity` and `ppv` on the `items` that they read, and the
    # model's highest sensitivity at that specificity or more. `low` and `high` bound the
    # `difference`, the model's minus the reader's. For yes or no, the `finding` is "positive".
    readers: pd.DataFrame = result_table(
        f"target space finding reader model {_AT_SPECIFICITY} ppv items positives unreliable note"
    )

    # The same as means over the `readers`. The `status` is "ahead", "behind" or "unknown", by
    # `low_all` and `high_all`: these hold for all findings at once, and on a target that isn't
    # final, for all models.
    reader_means: pd.DataFrame = result_table(
        f"target space finding model readers {_AT_SPECIFICITY} low_all high_all status unreliable "
        "note"
    )

    # With one class per item: a reader's score, and each model's `value` on the same `items`.
    reader_scores: pd.DataFrame = result_table(
        "target space metric reader items reader_value reader_low reader_high model value "
        "difference low high unreliable"
    )

    # Cells that are zero are absent. `items` is the mean over the cells that scored a part,
    # summed over parts, and `share` its part of the true class. `predicted` may be a class
    # without truth, or "(outside)" for a bare label outside the space.
    confusion: pd.DataFrame = result_table("target space model label predicted items share")

    # The multiclass Brier score, and the top label's expected calibration error in ten bins.
    calibration: pd.DataFrame = result_table("target space model brier ece")

    # The bins (0 to 9) of the top label's confidence that hold any item; `items` as above.
    reliability: pd.DataFrame = result_table("target space model bin confidence accuracy items")

    # The yes-or-no question: each class of the space `named_in`, and whether it is positive.
    question: pd.DataFrame = result_table("named_in label positive")

    # Each cell's threshold. `set_on` is a target, "(validation)", "(given)" or "(study)", and
    # `groups` counts those there with an item of the class that it was set for.
    thresholds: pd.DataFrame = result_table("space model fold seed set_on threshold groups finding")

    # Each cell's counts at its threshold, summed over the parts that it scored.
    two_by_two: pd.DataFrame = result_table("target space model fold seed tp fp fn tn repeat")

    # The sensitivity or specificity that thresholds were set for, and what they reach.
    # `falls_short`: the whole interval lies below the promise.
    promises: pd.DataFrame = result_table(
        "target space model metric promised reached low high falls_short unreliable optimistic"
    )

    # The ROC and precision-recall curves, at sensitivities in steps of 0.01.
    curves: pd.DataFrame = result_table("target space model sensitivity specificity ppv finding")

    # The calibration slope, the intercept at a slope of 1, and the Brier score from 0 to 1.
    risk_calibration: pd.DataFrame = result_table(
        "target space model slope intercept binary_brier mean_risk prevalence"
    )

    # The calibration curve: per tenth of the items, the mean `risk` and the share of positives.
    risk_bins: pd.DataFrame = result_table("target space model bin risk observed items")

    # The decision curve: acting on risks of at least `risk_threshold`, and acting on every item.
    net_benefit: pd.DataFrame = result_table(
        "target space model risk_threshold net_benefit treat_all"
    )

    # Whole videos. Counts are means over a model's cells, and frames are those that it scored. A
    # finding with no event and no call is absent. `groups` counts those with one of its events.
    events: pd.DataFrame = result_table(
        "target model finding events found false_alarms flagged_frames groups sensitivity low high "
        "space"
    )

    # The same for all findings together. `true_frames` show some finding. The `plain` counts are
    # without smoothing and a least duration. `needless_share` is that of the frames which lie in
    # an alarm for a finding that they lack; with more than half, a model `flags_most`.
    # Unless a file `has_length` for the videos, the share flagged is only an upper bound.
    event_totals: pd.DataFrame = result_table(
        "target space model videos frames events found false_alarms flagged_frames true_frames "
        "false_alarms_per_video false_alarms_per_video_low false_alarms_per_video_high "
        "flagged_share flagged_share_low flagged_share_high plain_found plain_false_alarms "
        "needless_share flags_most has_length"
    )

    # Each cell's rule, with lengths in frames. `set_on` is as for thresholds. Frames are
    # `called_by` "top_class", "threshold" or the thresholds of their "scan", or come as "calls".
    # The `background`, in the classes of the space `named_in`, is joined by TIE.
    event_rules: pd.DataFrame = result_table(
        "space model fold seed set_on gap smoothing min_duration called_by named_in background"
    )

    # What other thresholds would give: the FROC curve, and that against the share to read.
    event_curves: pd.DataFrame = result_table(
        "target space model threshold sensitivity false_alarms_per_video flagged_share"
    )

    # Each video. Among stages, the events are their segments.
    videos: pd.DataFrame = result_table(
        "target space model video start end frames events found false_alarms flagged_frames "
        "accuracy"
    )

    # Every stretch, `end` included. The `outcome` is "true" where `model` is "". Of a model's first
    # cell it is "hit", "false_alarm" or "missed", or for a stage "called".
    timelines: pd.DataFrame = result_table("target space video model label start end outcome")

    # The frames between a stage's true beginning and its first call, in the `videos` where it
    # follows another. Those in which it is `never_called` are in no error.
    transitions: pd.DataFrame = result_table(
        "target space model stage videos never_called mean_error low high median_error median_delay"
    )

    # For each of `options.subgroups`. A subgroup is scored on the classes that it has. Where a
    # metric is undefined for it, `value` is NaN and `note` says why.
    subgroups: pd.DataFrame = result_table(
        "target space column subgroup model metric value low high items groups classes "
        "unreliable note"
    )

    # What a leak is worth: scores with and without the leaked items, both on the classes that
    # survive; `change` is without minus with.
    leak_scores: pd.DataFrame = result_table(
        "target space metric model with_leaks without_leaks change rank_with rank_without"
    )

    # `classes_lost` is text such as "Erythema, Ulcer (part 1)". `regret` is what the choice
    # made with the leaked items costs without them.
    leak_choice: pd.DataFrame = result_table(
        "target space metric leaked classes_lost chosen_with chosen_without regret"
    )

    # With `options.interval`: that paper's mean ± margin, beside the default score and interval.
    published_interval: pd.DataFrame = result_table(
        "target space model metric method mean margin value low high unreliable"
    )

    # A study's unlabelled targets: the table `choice` of `rankshift.choose`, for each.
    choice: pd.DataFrame = result_table("target model metric rank agreement value low high labels")

    # What weakens the findings, a sentence each. `target` is "" for all. `facts.py` has the kinds.
    caveats: pd.DataFrame = result_table("kind target text")

    @property
    def warnings(self) -> tuple[str, ...]:
        """The text of every caveat."""
        return tuple(self.caveats["text"])

    @property
    def recommended(self) -> str | None:
        """The model to take, by the leading space and metric."""
        return next(iter(self.verdict["model"][self.verdict["choice"] == "recommended"]), None)

    @classmethod
    def outputs(cls) -> Outputs:
        return Outputs(cls.command, {**super().outputs().files, SUMMARY: has_text("format")})


@dataclass(frozen=True)
class Analysis:
    """Results without words: their columns of notes hold facts, and their `caveats` is empty."""

    results: Results
    caveats: Sequence[Caveat]


COLUMNS = Results.columns()
