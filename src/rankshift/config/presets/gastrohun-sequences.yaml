# GastroHUN, scenario C: a GRU and a Transformer over 23 frames, for each label source.
format: 1
study:
  name: gastrohun-sequences
  title: GastroHUN sequence models

datasets:
  gastrohun: {format: gastrohun, path: data/gastrohun}
  gastrohun-clips: {format: gastrohun, path: data/gastrohun, media: clip}

label_sources:
  complete: {}
  triple: {at_least: 3}
  fg: {raters: [FG1, FG2]}
  g: {raters: [G1, G2]}
  fg1-g1: {raters: [FG1, G1]}
  fg1-g2: {raters: [FG1, G2]}
  fg2-g1: {raters: [FG2, G1]}
  fg2-g2: {raters: [FG2, G2]}
  fg1: {raters: [FG1]}
  fg2: {raters: [FG2]}
  g1: {raters: [G1]}
  g2: {raters: [G2]}

sources:
  images: {dataset: gastrohun}
  clips: {dataset: gastrohun-clips}

targets:
  complete: {source: clips, labels: complete, title: Complete agreement}

recipes:
  gastrohun:
    epochs: 110
    head_epochs: 10
    head_lr: 1.0e-3
    lr: 7.0e-4
    unfreeze: 0.4
    optimizer: adam
    weight_decay: 0
    batch_size: 40
    schedule: step
    step_epochs: 5
    step_gamma: 0.3
    class_weights: true
    normalize: training_set
    keep: best
    patience: 10
  sequence: {epochs: 100, lr: 3.0e-4, weight_decay: 1.0e-2, batch_size: 40, class_weights: true, keep: best, patience: 10}

# The encoder is ranked too, on each clip's central frame.
models:
  single-frame: {backbone: torchvision/convnext_tiny, size: 224, source: images, labels: fg, recipe: gastrohun}

heads:
  gru-complete: {kind: gru, encoder: single-frame, source: clips, labels: complete, recipe: sequence}
  gru-triple: {kind: gru, encoder: single-frame, source: clips, labels: triple, recipe: sequence}
  gru-fg: {kind: gru, encoder: single-frame, source: clips, labels: fg, recipe: sequence}
  gru-g: {kind: gru, encoder: single-frame, source: clips, labels: g, recipe: sequence}
  gru-fg1-g1: {kind: gru, encoder: single-frame, source: clips, labels: fg1-g1, recipe: sequence}
  gru-fg1-g2: {kind: gru, encoder: single-frame, source: clips, labels: fg1-g2, recipe: sequence}
  gru-fg2-g1: {kind: gru, encoder: single-frame, source: clips, labels: fg2-g1, recipe: sequence}
  gru-fg2-g2: {kind: gru, encoder: single-frame, source: clips, labels: fg2-g2, recipe: sequence}
  gru-fg1: {kind: gru, encoder: single-frame, source: clips, labels: fg1, recipe: sequence}
  gru-fg2: {kind: gru, encoder: single-frame, source: clips, labels: fg2, recipe: sequence}
  gru-g1: {kind: gru, encoder: single-frame, source: clips, labels: g1, recipe: sequence}
  gru-g2: {kind: gru, encoder: single-frame, source: clips, labels: g2, recipe: sequence}
  transformer-complete: {kind: transformer, encoder: single-frame, source: clips, labels: complete, recipe: sequence}
  transformer-triple: {kind: transformer, encoder: single-frame, source: clips, labels: triple, recipe: sequence}
  transformer-fg: {kind: transformer, encoder: single-frame, source: clips, labels: fg, recipe: sequence}
  transformer-g: {kind: transformer, encoder: single-frame, source: clips, labels: g, recipe: sequence}
  transformer-fg1-g1: {kind: transformer, encoder: single-frame, source: clips, labels: fg1-g1, recipe: sequence}
  transformer-fg1-g2: {kind: transformer, encoder: single-frame, source: clips, labels: fg1-g2, recipe: sequence}
  transformer-fg2-g1: {kind: transformer, encoder: single-frame, source: clips, labels: fg2-g1, recipe: sequence}
  transformer-fg2-g2: {kind: transformer, encoder: single-frame, source: clips, labels: fg2-g2, recipe: sequence}
  transformer-fg1: {kind: transformer, encoder: single-frame, source: clips, labels: fg1, recipe: sequence}
  transformer-fg2: {kind: transformer, encoder: single-frame, source: clips, labels: fg2, recipe: sequence}
  transformer-g1: {kind: transformer, encoder: single-frame, source: clips, labels: g1, recipe: sequence}
  transformer-g2: {kind: transformer, encoder: single-frame, source: clips, labels: g2, recipe: sequence}

seeds: [0]

analysis:
  metric: macro_f1
  interval: gastrohun
  published: gastrohun-sequences
