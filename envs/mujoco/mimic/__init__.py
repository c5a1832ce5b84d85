"""Motion imitation."""
