"""Prediction files: as people send them, and as a study stores them."""
