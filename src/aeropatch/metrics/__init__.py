"""Matching, average precision and the other figures. Nothing here runs a detector."""
