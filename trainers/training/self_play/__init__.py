"""Self-play: one team learns at a time, against earlier snapshots of the others."""
