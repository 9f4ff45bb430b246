"""HTML views of a model and of a run."""
