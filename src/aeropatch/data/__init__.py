"""Datasets as people keep them. Importing this loads neither torch nor rasterio."""

from aeropatch.data.dataset import Dataset
from aeropatch.data.images import open_image
from aeropatch.data.loading import load_dataset
from aeropatch.data.splits import Splits, evaluation_split, three_way_split, training_split

__all__ = [
    "Dataset",
    "Splits",
    "evaluation_split",
    "load_dataset",
    "open_image",
    "three_way_split",
    "training_split",
]
