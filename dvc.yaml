# The stages of a rankshift study. Models, seeds and targets are set in params.yaml alone.
vars:
  - heads: {}

stages:
  # Always runs, since datasets may lie outside the study. It rereads only changed files.
  plan:
    cmd: rankshift stage plan
    always_changed: true
    deps: [data]
    outs:
      - manifests: {persist: true}
      - plan: {persist: true}

  audit:
    cmd: rankshift stage audit
    deps: [plan/audit.json]
    outs: [audit]

  # One stage per model. `persist` lets it keep the cells whose fingerprint is unchanged.
  train:
    foreach: ${models}
    do:
      cmd: rankshift stage train ${key}
      deps: ["plan/train/${key}.json"]
      outs:
        - checkpoints/${key}: {persist: true}

  head:
    foreach: ${heads}
    do:
      cmd: rankshift stage train ${key}
      deps: ["plan/train/${key}.json", "checkpoints/${item.encoder}"]
      outs:
        - checkpoints/${key}: {persist: true}

  predict:
    foreach: ${models}
    do: &predict
      cmd: rankshift stage predict ${key}
      deps: ["plan/predict/${key}.json", "checkpoints/${key}"]
      outs:
        - predictions/${key}: {persist: true}

  predict-head:
    foreach: ${heads}
    do: *predict

  # Always runs, so that a lost or new MLflow store is filled in.
  register:
    cmd: rankshift stage register
    always_changed: true
    deps: [plan/cells.json, audit/leaked.json, predictions]
    outs: [registry.json]

  analyze:
    cmd: rankshift stage analyze
    deps: [plan/analysis.json, audit, registry.json]
    outs: [reports]
    metrics:
      - metrics.json: {cache: false}

  publish:
    cmd: rankshift stage publish
    always_changed: true
    deps: [reports/winners.json]

plots:
  - reports/plots/scores.csv:
      template: .dvc/plots/lines.json
      x: target
      y: rank
      title: Rank of each model on each target (1 is best)
  - reports/plots/curves.csv:
      template: .dvc/plots/lines.json
      x: epoch
      y: train_loss
      title: Training loss, averaged over folds and seeds
  - reports/plots/agreement.csv:
      template: bar_horizontal
      x: spearman
      y: targets
      title: Rank agreement between targets
  - reports/plots/regret.csv:
      template: bar_horizontal
      x: regret
      y: evaluated_on
      title: Regret of the chosen model
