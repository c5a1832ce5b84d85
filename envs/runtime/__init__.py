"""Processes, signals, users' code and other dealings with the operating system."""
