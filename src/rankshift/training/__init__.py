"""Backbones, recipes, the loop, inference and tuning."""
