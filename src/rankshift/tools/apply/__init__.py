"""`apply`: the decisions of an adapter for later predictions."""
