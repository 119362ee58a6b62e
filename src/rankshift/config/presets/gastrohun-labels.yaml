# GastroHUN, scenario B: one architecture, trained on each of twelve label sources.
format: 1
study:
  name: gastrohun-labels
  title: GastroHUN label sources

datasets:
  gastrohun: {format: gastrohun, path: data/gastrohun}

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

# The paper tests on complete agreement only. The others show whether the winner depends on the rater.
targets:
  complete: {source: images, labels: complete, title: Complete agreement}
  fg1: {source: images, labels: fg1, title: Rater FG1}
  fg2: {source: images, labels: fg2, title: Rater FG2}
  g1: {source: images, labels: g1, title: Rater G1}
  g2: {source: images, labels: g2, title: Rater G2}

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

models:
  complete: {backbone: torchvision/convnext_tiny, size: 224, labels: complete}
  triple: {backbone: torchvision/convnext_tiny, size: 224, labels: triple}
  fg: {backbone: torchvision/convnext_tiny, size: 224, labels: fg}
  g: {backbone: torchvision/convnext_tiny, size: 224, labels: g}
  fg1-g1: {backbone: torchvision/convnext_tiny, size: 224, labels: fg1-g1}
  fg1-g2: {backbone: torchvision/convnext_tiny, size: 224, labels: fg1-g2}
  fg2-g1: {backbone: torchvision/convnext_tiny, size: 224, labels: fg2-g1}
  fg2-g2: {backbone: torchvision/convnext_tiny, size: 224, labels: fg2-g2}
  fg1: {backbone: torchvision/convnext_tiny, size: 224, labels: fg1}
  fg2: {backbone: torchvision/convnext_tiny, size: 224, labels: fg2}
  g1: {backbone: torchvision/convnext_tiny, size: 224, labels: g1}
  g2: {backbone: torchvision/convnext_tiny, size: 224, labels: g2}

seeds: [0]

analysis:
  metric: macro_f1
  interval: gastrohun
  published: gastrohun-labels
