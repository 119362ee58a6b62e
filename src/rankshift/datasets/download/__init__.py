"""Fetching a public dataset, so that its folder appears whole or not at all."""

from rankshift.datasets.download.install import install

__all__ = ["install"]
