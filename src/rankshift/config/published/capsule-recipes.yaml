# From "Benchmarking the Domain Gap: Model Selection Instability Under Domain Shift in Video
# Capsule Endoscopy". Shared-8 macro F1 where nothing else is named.
- what: Spearman rho, CV2024 and Galar
  published: "-0.209 (p = 0.537)"
  table: agreement
  column: spearman
  rows: {space: shared8, metric: macro_f1, target_a: [cv2024, galar], target_b: [cv2024, galar]}
  take: correlation
- what: Rank of CAFormer with LP-FT, weighted sampling and geometric augmentation on CV2024
  published: "1"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: cv2024, model: caformer-geometric}
  shown: "{:g}"
- what: Rank of CAFormer with LP-FT, weighted sampling and geometric augmentation on Galar
  published: "2"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: galar, model: caformer-geometric}
  shown: "{:g}"
- what: Rank of Swin-B/224 on CV2024 by MCC
  published: "1"
  table: scores
  column: rank
  rows: {space: shared8, metric: mcc, target: cv2024, model: swin-b-224}
  shown: "{:g}"
- what: Rank of Swin-B/224 on CV2024
  published: "2"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: cv2024, model: swin-b-224}
  shown: "{:g}"
- what: Rank of Swin-B/224 on Galar
  published: "10"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: galar, model: swin-b-224}
  shown: "{:g}"
- what: Rank of Swin-B/384 on CV2024 by mAUROC
  published: "1"
  table: scores
  column: rank
  rows: {space: shared8, metric: mauroc, target: cv2024, model: swin-b-384}
  shown: "{:g}"
- what: Rank of per-channel affine on CV2024
  published: "8"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: cv2024, model: caformer-channel-affine}
  shown: "{:g}"
- what: Rank of per-channel affine on Galar
  published: "1"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: galar, model: caformer-channel-affine}
  shown: "{:g}"
- what: Rank of per-channel affine on Galar by MCC
  published: "1"
  table: scores
  column: rank
  rows: {space: shared8, metric: mcc, target: galar, model: caformer-channel-affine}
  shown: "{:g}"
