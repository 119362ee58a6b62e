# From Bravo et al. 2025. Macro F1 in percent on complete agreement, with that paper's interval.
- what: Macro F1 of the Transformer on FG1-G2
  published: "86.30 ± 0.42"
  table: published_interval
  column: mean
  rows: {target: complete, space: native, metric: macro_f1, model: transformer-fg1-g2}
  take: margin
