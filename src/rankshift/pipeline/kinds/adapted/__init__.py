"""`adapt`: models that are fitted to one site, by its images and any labels."""
