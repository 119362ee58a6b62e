"""Metrics, resampling, ranks and kappa: arrays in, arrays out."""
