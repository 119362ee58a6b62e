# GastroHUN, scenario A: sixteen architectures on the images that all four raters agree on.
format: 1
study:
  name: gastrohun-architectures
  title: GastroHUN architectures

datasets:
  gastrohun: {format: gastrohun, path: data/gastrohun}

label_sources:
  complete: {}

sources:
  images: {dataset: gastrohun}

targets:
  complete: {source: images, labels: complete, title: Complete agreement}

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
  convnext_tiny: {backbone: torchvision/convnext_tiny, size: 224, labels: complete}
  convnext_small: {backbone: torchvision/convnext_small, size: 224, labels: complete}
  convnext_base: {backbone: torchvision/convnext_base, size: 224, labels: complete}
  convnext_large: {backbone: torchvision/convnext_large, size: 224, labels: complete}
  resnet18: {backbone: torchvision/resnet18, size: 224, labels: complete}
  resnet34: {backbone: torchvision/resnet34, size: 224, labels: complete}
  resnet50: {backbone: torchvision/resnet50, size: 224, labels: complete}
  resnet101: {backbone: torchvision/resnet101, size: 224, labels: complete}
  resnet152: {backbone: torchvision/resnet152, size: 224, labels: complete}
  vgg11: {backbone: torchvision/vgg11, size: 224, labels: complete}
  vgg13: {backbone: torchvision/vgg13, size: 224, labels: complete}
  vgg16: {backbone: torchvision/vgg16, size: 224, labels: complete}
  vit_b_16: {backbone: torchvision/vit_b_16, size: 224, labels: complete}
  vit_b_32: {backbone: torchvision/vit_b_32, size: 224, labels: complete}
  vit_l_16: {backbone: torchvision/vit_l_16, size: 224, labels: complete}
  vit_l_32: {backbone: torchvision/vit_l_32, size: 224, labels: complete}

seeds: [0]

analysis:
  metric: macro_f1
  interval: gastrohun
  published: gastrohun-architectures
