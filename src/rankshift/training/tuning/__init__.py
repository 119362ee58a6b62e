"""Searching for a recipe with Optuna."""
