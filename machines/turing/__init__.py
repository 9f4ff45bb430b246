"""Turing machines, and the universal machine that runs them as a lag system."""
