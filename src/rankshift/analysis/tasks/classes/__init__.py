"""One of many classes per item."""
