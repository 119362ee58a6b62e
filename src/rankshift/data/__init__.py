"""Users' tables, manifests, label spaces, splits and leaks."""
