"""The stages of a study, and the executors that compute its cells."""
