"""Truth and prediction files as people send them, read and matched."""
