"""Whole videos: the events that a model finds, and the stages that it tells apart."""
