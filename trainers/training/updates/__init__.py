"""When updates are made, and making them in the background."""
