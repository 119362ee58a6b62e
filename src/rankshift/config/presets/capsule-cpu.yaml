# A small capsule endoscopy study for a laptop: train on one Kvasir-Capsule fold, then score on
# the other fold and on CV2024's SEE-AI frames, which come from another hospital and capsule.
format: 1
study:
  name: capsule-cpu
  title: From Kvasir-Capsule to SEE-AI

datasets:
  kvasir-capsule: {format: kvasir-capsule, path: data/kvasir-capsule}
  cv2024: {format: cv2024, path: data/cv2024}

sources:
  kvasir: {dataset: kvasir-capsule, cap: 150}

targets:
  kvasir: {source: kvasir, cap: 600, title: Kvasir}
  see-ai: {dataset: cv2024, where: {source: SEE-AI}, cap: 600, title: SEE-AI}

recipes:
  fast: {epochs: 4, lr: 1.0e-3}
  slow: {epochs: 4, lr: 2.0e-4}

models:
  resnet18-64-fast: {backbone: resnet18.a1_in1k, size: 64, recipe: fast}
  resnet18-64-slow: {backbone: resnet18.a1_in1k, size: 64, recipe: slow}
  resnet18-112-fast: {backbone: resnet18.a1_in1k, size: 112, recipe: fast}
  resnet18-112-slow: {backbone: resnet18.a1_in1k, size: 112, recipe: slow}
  resnet50-64-fast: {backbone: resnet50.a1_in1k, size: 64, recipe: fast}
  resnet50-64-slow: {backbone: resnet50.a1_in1k, size: 64, recipe: slow}

seeds: [0]

analysis:
  spaces: [shared8]
  metric: macro_f1

tuning:
  trials: 10
  space:
    lr: {low: 1.0e-5, high: 3.0e-3, log: true}
    weight_decay: {low: 1.0e-5, high: 1.0e-1, log: true}
