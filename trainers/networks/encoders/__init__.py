"""Features from sensors that are more than a vector: images, grids and sets of entities."""
