"""The yes-or-no question: some classes against the rest, at a threshold."""
