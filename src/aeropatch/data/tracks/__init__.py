"""Footage, and the tracks that say where each object is in it."""

from aeropatch.data.tracks.fitting import Sightings, fit_tracks
from aeropatch.data.tracks.footage import Footage, open_footage
from aeropatch.data.tracks.loading import load_tracks
from aeropatch.data.tracks.track import Track, Tracks

__all__ = ["Footage", "Sightings", "Track", "Tracks", "fit_tracks", "load_tracks", "open_footage"]
