# A study on synthetic frames, which rankshift draws for four made-up sites.
# It shows how the tool works, and says nothing about real models or patients.
format: 1
study:
  name: demo
  title: Four drawn sites (synthetic demo)
  synthetic: true

datasets:
  site-a: {format: table, path: data/site-a/labels.csv, file: file, label: finding, group: patient}
  site-b: {format: table, path: data/site-b/labels.csv, file: file, label: finding, group: patient}
  site-c: {format: table, path: data/site-c/labels.csv, file: file, label: finding, group: patient}
  site-d: {format: table, path: data/site-d/frames.csv, file: file, group: patient}

# Each site has its own names for the findings.
label_spaces:
  findings:
    classes:
      normal: [healthy, no finding]
      bleeding: [fresh blood, clot, blood]
      ulcer: [ulceration]
      polyp: [mass]
    ignore: [bubbles]

sources:
  site-a: {dataset: site-a, folds: 2}

targets:
  site-a: {source: site-a}
  site-b: {dataset: site-b}
  site-c: {dataset: site-c}
  # No labels. Label 100 frames in labelling/site-d/label.html, and save the file here.
  site-d: {dataset: site-d, unlabelled: true, ask: 100, answers: answers.csv}

recipes:
  plain: {epochs: 6, lr: 3.0e-3}
  augmented: {base: plain, geometric: true, photometric: channel_affine}
  gentle: {epochs: 8, lr: 5.0e-4}

models:
  resnet: {backbone: test_resnet, pretrained: false, size: 32, recipe: plain, repeats: [1, 2]}
  resnet-augmented: {backbone: test_resnet, pretrained: false, size: 32, recipe: augmented}
  efficientnet: {backbone: test_efficientnet, pretrained: false, size: 32, recipe: plain}
  efficientnet-augmented: {backbone: test_efficientnet, pretrained: false, size: 32, recipe: augmented}
  byobnet: {backbone: test_byobnet, pretrained: false, size: 32, recipe: plain}
  # A transformer needs more patches than 32 pixels give it, and a lower learning rate.
  vit: {backbone: test_vit, pretrained: false, size: 64, recipe: gentle}
  # One of these with a new head: by site-d's frames at first, then by the answers.
  efficientnet-local: {adapt: efficientnet-augmented, to: site-d}

seeds: [0]

analysis:
  metric: macro_f1
  subgroups: [age]

tuning:
  trials: 10
  space:
    lr: {low: 1.0e-4, high: 1.0e-2, log: true}
