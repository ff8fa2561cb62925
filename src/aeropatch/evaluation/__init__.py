"""Measuring saved patches. It never imports the search: an attack does not mark its own work."""
