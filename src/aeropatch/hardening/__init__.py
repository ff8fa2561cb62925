"""Training against a changing pool of patches: a detector itself, or the model that masks them."""
