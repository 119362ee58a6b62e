"""Which stations of a protocol each examination documents."""
