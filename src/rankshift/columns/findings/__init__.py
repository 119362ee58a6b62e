"""Tables in which an item may have several findings: their marks, and models' scores for them."""
