# Study 2 of the capsule endoscopy domain-gap benchmark: eleven configurations on CV2024.
# The paper names the parts and four of the eleven; the others are our choice.
format: 1
study:
  name: capsule-recipes
  title: Capsule endoscopy recipes, from CV2024 to Galar

datasets:
  cv2024: {format: cv2024, path: data/cv2024}
  # For evaluation only. It lies outside data/, or DVC would hash 604 GB.
  galar: {format: galar, path: ../galar, cap: 500, seed: 42}

sources:
  cv2024: {dataset: cv2024}

targets:
  cv2024: {source: cv2024, title: CV2024}
  galar: {dataset: galar, native: false, title: Galar}

recipes:
  minimal: {epochs: 25, batch_size: 32, optimizer: adamw, lr: 1.0e-5, weight_decay: 1.0e-4, keep: best}
  focal: {base: minimal, loss: focal, focal_gamma: 2}
  weighted: {base: minimal, sampling: inverse_frequency}
  lpft: {base: minimal, head_epochs: 5, warmup_epochs: 3, schedule: cosine}
  lpft-weighted: {base: lpft, sampling: inverse_frequency}
  lpft-weighted-geometric: {base: lpft-weighted, geometric: true}
  channel-affine: {base: lpft-weighted-geometric, photometric: channel_affine}
  color-jitter: {base: lpft-weighted-geometric, photometric: color_jitter}
  sparse-mix: {base: lpft-weighted-geometric, photometric: sparse_mix}

models:
  caformer: {backbone: caformer_s18.sail_in22k_ft_in1k, size: 224, recipe: minimal}
  caformer-focal: {backbone: caformer_s18.sail_in22k_ft_in1k, size: 224, recipe: focal}
  caformer-weighted: {backbone: caformer_s18.sail_in22k_ft_in1k, size: 224, recipe: weighted}
  caformer-lpft: {backbone: caformer_s18.sail_in22k_ft_in1k, size: 224, recipe: lpft}
  caformer-lpft-weighted: {backbone: caformer_s18.sail_in22k_ft_in1k, size: 224, recipe: lpft-weighted}
  caformer-geometric: {backbone: caformer_s18.sail_in22k_ft_in1k, size: 224, recipe: lpft-weighted-geometric}
  caformer-channel-affine: {backbone: caformer_s18.sail_in22k_ft_in1k, size: 224, recipe: channel-affine}
  caformer-color-jitter: {backbone: caformer_s18.sail_in22k_ft_in1k, size: 224, recipe: color-jitter}
  caformer-sparse-mix: {backbone: caformer_s18.sail_in22k_ft_in1k, size: 224, recipe: sparse-mix}
  swin-b-224: {backbone: swin_base_patch4_window7_224.ms_in22k_ft_in1k, size: 224, recipe: lpft-weighted-geometric}
  swin-b-384: {backbone: swin_base_patch4_window12_384.ms_in22k_ft_in1k, size: 384, recipe: lpft-weighted-geometric}

seeds: [0]

analysis:
  spaces: [shared8]
  metric: macro_f1
  published: capsule-recipes
