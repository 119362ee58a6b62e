# From Bravo et al. 2025. Macro F1 in percent on complete agreement, with that paper's interval.
- what: Macro F1 of ConvNeXt-Large
  published: "88.25 ± 0.22"
  table: published_interval
  column: mean
  rows: {target: complete, space: native, metric: macro_f1, model: convnext_large}
  take: margin
- what: Macro F1 of ResNet-152
  published: "85.28 ± 0.27"
  table: published_interval
  column: mean
  rows: {target: complete, space: native, metric: macro_f1, model: resnet152}
  take: margin
