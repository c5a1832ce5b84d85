"""Environments and whole runs on a Ray cluster. Ray schedules them, and carries all that moves."""
