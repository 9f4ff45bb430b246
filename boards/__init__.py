"""Platforms, synthesis, flashing and the serial link."""

DEFAULT_BOARD = "ulx3s-85f"
