"""Processes, signals and other dealings with the operating system."""
