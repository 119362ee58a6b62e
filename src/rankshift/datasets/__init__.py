"""Dataset layouts, manifests, label spaces, folds and downloads."""
