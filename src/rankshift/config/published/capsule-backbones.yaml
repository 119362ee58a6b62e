# From "Benchmarking the Domain Gap: Model Selection Instability Under Domain Shift in Video
# Capsule Endoscopy". Shared-8 macro F1 where nothing else is named.
- what: Swin-B/384 on native Kvasir, macro F1
  published: "0.3451"
  table: scores
  column: value
  rows: {target: kvasir, space: native, model: swin-b-384, metric: macro_f1}
  shown: "{:.4f}"
- what: Swin-B/384 on native Kvasir, MCC
  published: "0.4970"
  table: scores
  column: value
  rows: {target: kvasir, space: native, model: swin-b-384, metric: mcc}
  shown: "{:.4f}"
- what: Swin-B/384 on native Kvasir, mAUROC
  published: "0.8912"
  table: scores
  column: value
  rows: {target: kvasir, space: native, model: swin-b-384, metric: mauroc}
  shown: "{:.4f}"
- what: Seed deviation of macro F1
  published: "0.0060 to 0.0121"
  table: spread
  column: seed_sd
  rows: {space: shared8, metric: macro_f1, model: [swin-b-384, caformer-s18]}
  take: range
  shown: "{:.4f}"
- what: Spearman rho, Kvasir native and shared-8
  published: "0.955 (p < 1e-5)"
  table: agreement_within
  column: spearman
  rows: {kind: space, target: kvasir, metric: macro_f1, a: [native, shared8], b: [native, shared8]}
  take: correlation
- what: Spearman rho, Kvasir and Galar
  published: "0.700 (p = 0.016)"
  table: agreement
  column: spearman
  rows: {space: shared8, metric: macro_f1, target_a: [kvasir, galar], target_b: [kvasir, galar]}
  take: correlation
- what: Spearman rho, Kvasir and CV2024
  published: "0.191 (p = 0.574)"
  table: agreement
  column: spearman
  rows: {space: shared8, metric: macro_f1, target_a: [kvasir, cv2024], target_b: [kvasir, cv2024]}
  take: correlation
- what: Spearman rho, CV2024 and Galar
  published: "0.264 (p = 0.433)"
  table: agreement
  column: spearman
  rows: {space: shared8, metric: macro_f1, target_a: [cv2024, galar], target_b: [cv2024, galar]}
  take: correlation
- what: Spearman rho, fold 0 and fold 1 on Kvasir
  published: "0.573 (p = 0.07)"
  table: agreement_within
  column: spearman
  rows: {space: shared8, metric: macro_f1, kind: fold, target: kvasir}
  take: correlation
- what: Mean score on Kvasir, fold 0
  published: "0.270"
  table: transfer
  column: value
  rows: {space: shared8, metric: macro_f1, target: kvasir, fold: "0"}
- what: Mean score on Kvasir, fold 1
  published: "0.197"
  table: transfer
  column: value
  rows: {space: shared8, metric: macro_f1, target: kvasir, fold: "1"}
- what: Rank of Swin-B/384 on Kvasir
  published: "1"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: kvasir, model: swin-b-384}
  shown: "{:g}"
- what: Rank of Swin-B/384 on CV2024
  published: "5"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: cv2024, model: swin-b-384}
  shown: "{:g}"
- what: Rank of Swin-B/384 on Galar
  published: "1"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: galar, model: swin-b-384}
  shown: "{:g}"
- what: Rank of ConvNeXt-Base on Kvasir
  published: "7"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: kvasir, model: convnext-base}
  shown: "{:g}"
- what: Rank of ConvNeXt-Base on CV2024
  published: "1"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: cv2024, model: convnext-base}
  shown: "{:g}"
- what: Rank of ConvNeXt-Base on Galar
  published: "9"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: galar, model: convnext-base}
  shown: "{:g}"
- what: Rank of FocalNet-Base on Kvasir
  published: "8"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: kvasir, model: focalnet-base}
  shown: "{:g}"
- what: Rank of FocalNet-Base on Galar
  published: "2"
  table: scores
  column: rank
  rows: {space: shared8, metric: macro_f1, target: galar, model: focalnet-base}
  shown: "{:g}"
