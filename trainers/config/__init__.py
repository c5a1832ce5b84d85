"""A run's settings: parsing each source, merging them, and checking the result."""
