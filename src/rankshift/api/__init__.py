"""Studies and their results from Python. `rankshift` exports the public names."""
