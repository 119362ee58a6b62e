"""`params.yaml` as typed models, and the presets."""
