"""One folder per question that files alone can answer."""
