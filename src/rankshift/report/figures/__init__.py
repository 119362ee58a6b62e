"""The drawing layer, and the charts that are made with it."""
