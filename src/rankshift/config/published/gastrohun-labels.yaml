# From Bravo et al. 2025. Macro F1 in percent on complete agreement, with that paper's interval.
- what: Macro F1 of the model trained on FG
  published: "87.05 ± 0.21"
  table: published_interval
  column: mean
  rows: {target: complete, space: native, metric: macro_f1, model: fg}
  take: margin
- what: Macro F1 of the model trained on G1
  published: "84.82 ± 0.23"
  table: published_interval
  column: mean
  rows: {target: complete, space: native, metric: macro_f1, model: g1}
  take: margin
- what: The FG model's best kappa with a rater
  published: "0.701"
  table: kappa
  column: kappa
  rows: {kind: model, rater_a: fg}
  take: max
- what: The best kappa between raters on the test set
  published: "0.790"
  table: kappa
  column: kappa
  rows: {kind: raters, subset: Test}
  take: max
