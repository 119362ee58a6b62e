"""Human readers as the reference for the models."""
