"""Rendering MuJoCo scenes, with OpenGL or without."""
