"""Choosing a model for a site that has no labels, or only a few."""
