# Study 1 of the capsule endoscopy domain-gap benchmark: eleven backbones, one recipe.
format: 1
study:
  name: capsule-backbones
  title: Capsule endoscopy backbones across three datasets

datasets:
  kvasir-capsule: {format: kvasir-capsule, path: data/kvasir-capsule}
  cv2024: {format: cv2024, path: data/cv2024}
  # For evaluation only. It lies outside data/, or DVC would hash 604 GB.
  galar: {format: galar, path: ../galar, cap: 500, seed: 42}

sources:
  kvasir: {dataset: kvasir-capsule}

targets:
  kvasir: {source: kvasir, title: Kvasir}
  cv2024: {dataset: cv2024, where: {split: test}, native: false, title: CV2024}
  galar: {dataset: galar, native: false, title: Galar}

recipes:
  minimal: {epochs: 25, batch_size: 32, optimizer: adamw, lr: 1.0e-5, weight_decay: 1.0e-4}

models:
  resnet-50: {title: ResNet-50, backbone: resnet50.a1_in1k, size: 224}
  resnet-152: {title: ResNet-152, backbone: resnet152.a1_in1k, size: 224}
  densenet-161: {title: DenseNet-161, backbone: densenet161.tv_in1k, size: 224}
  efficientnetv2-s: {title: EfficientNetV2-S, backbone: tf_efficientnetv2_s.in21k_ft_in1k, size: 300}
  convnext-base: {title: ConvNeXt-Base, backbone: convnext_base.fb_in22k_ft_in1k, size: 224}
  focalnet-base: {title: FocalNet-Base, backbone: focalnet_base_lrf.ms_in1k, size: 224}
  caformer-s18:
    title: CAFormer-S18
    backbone: caformer_s18.sail_in22k_ft_in1k
    size: 224
    repeats: [1, 2]
  maxvit-base: {title: MaxViT-Base, backbone: maxvit_base_tf_224.in1k, size: 224}
  vit-b16: {title: ViT-B/16, backbone: vit_base_patch16_224.augreg2_in21k_ft_in1k, size: 224}
  dinov2-b14: {title: DINOv2 ViT-B/14, backbone: vit_base_patch14_dinov2.lvd142m, size: 224}
  swin-b-384:
    title: Swin-B/384
    backbone: swin_base_patch4_window12_384.ms_in22k_ft_in1k
    size: 384
    repeats: [1, 2]

seeds: [0]

analysis:
  spaces: [shared8]
  metric: macro_f1
  published: capsule-backbones
