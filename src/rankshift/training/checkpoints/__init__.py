"""Writing and reading trained models, and weights from other programs."""
