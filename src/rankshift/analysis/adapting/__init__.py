"""Adapting models to a site by a few answers, and judging that on other patients."""
