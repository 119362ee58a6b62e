"""`compare`: from outside truth and prediction files to `Evidence`."""
