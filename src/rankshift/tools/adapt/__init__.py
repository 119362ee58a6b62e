"""`adapt`: from predictions and a few labels to better decisions at one site."""
