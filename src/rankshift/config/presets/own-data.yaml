# A study on your own table of images. Put your names for its columns and hospitals here.
format: 1
study: {name: study}

datasets:
  images: {format: table, path: data/labels.csv, file: file, label: label, group: patient}

sources:
  north: {dataset: images, where: {hospital: north}, folds: 3}

targets:
  north: {source: north}
  south: {dataset: images, where: {hospital: south}}

recipes:
  quick: {epochs: 5, lr: 1.0e-3}

models:
  resnet18-64: {backbone: resnet18.a1_in1k, size: 64}
  resnet18-128: {backbone: resnet18.a1_in1k, size: 128}
  resnet50-64: {backbone: resnet50.a1_in1k, size: 64}
