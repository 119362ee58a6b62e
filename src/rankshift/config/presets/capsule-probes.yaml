# Frozen backbones on a laptop: fit a linear probe on one Kvasir-Capsule fold, then score on the
# other fold and on CV2024's SEE-AI frames, which come from another hospital and capsule.
# DINOv2 needs the extra `huggingface`. If it is missing, `rankshift plan` gives the command.
format: 1
study:
  name: capsule-probes
  title: Linear probes from Kvasir-Capsule to SEE-AI

datasets:
  kvasir-capsule: {format: kvasir-capsule, path: data/kvasir-capsule}
  cv2024: {format: cv2024, path: data/cv2024}

sources:
  kvasir: {dataset: kvasir-capsule, cap: 150}

targets:
  kvasir: {source: kvasir, cap: 200, title: Kvasir}
  see-ai: {dataset: cv2024, where: {source: SEE-AI}, cap: 200, title: SEE-AI}

models:
  dinov2-small: {backbone: "hf:facebook/dinov2-small", size: 224, probe: linear}
  resnet18: {backbone: resnet18.a1_in1k, size: 224, probe: linear}
  resnet50: {backbone: resnet50.a1_in1k, size: 224, probe: linear}
  all-three: {ensemble: [dinov2-small, resnet18, resnet50]}

seeds: [0]

analysis:
  spaces: [shared8]
  metric: macro_f1
