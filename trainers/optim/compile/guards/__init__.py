"""Compiling a step that runs users' code, for as long as that gives what plain torch gives."""
