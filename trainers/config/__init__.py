"""A run's settings, in three steps: `parse` each source, `merge` them, and `check` the result."""
