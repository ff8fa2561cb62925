"""Measuring saved patches. Nothing here imports the search: an attack does not mark its own work."""
