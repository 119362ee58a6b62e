"""`monitor`: whether the predictions of a model in use have changed."""
