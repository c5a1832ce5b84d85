"""Reading what an environment observes: sensors, their values, and action masks."""
