"""Fetching a public dataset, so that its folder appears complete or not at all."""
