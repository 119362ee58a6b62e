"""Kinds of chart. Each takes labelled numbers and returns a drawing."""
