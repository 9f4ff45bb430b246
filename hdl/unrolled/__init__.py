"""The engine in which each op has hardware of its own, and a pass starts on every clock."""
