"""The search for a patch. There is one loop; a recipe is a value passed to it."""
