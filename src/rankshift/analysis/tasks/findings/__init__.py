"""The task of several findings per item."""
