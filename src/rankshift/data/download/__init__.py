"""Fetching a public dataset, so that its folder appears whole or not at all."""

from rankshift.data.download.install import install

__all__ = ["install"]
