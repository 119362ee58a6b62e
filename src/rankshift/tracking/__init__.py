"""MLflow runs, the registry and its queries."""
