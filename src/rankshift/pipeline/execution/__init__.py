"""Doing work: in this process, or on a cluster."""
