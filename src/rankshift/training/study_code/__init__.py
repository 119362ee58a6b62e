"""A study's own Python files: its networks, losses and augmentations."""
