"""Fitting detectors: one loop, which takes its batches, its loss and its validation as values."""
