"""Long checks and measurements. From the repository, `python -m bench` runs them all."""
