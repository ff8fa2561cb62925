"""Saved results, and what is derived from them alone."""
