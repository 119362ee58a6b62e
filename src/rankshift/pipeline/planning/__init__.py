"""From `params.yaml` and the datasets to cells, with every fault found before training."""
