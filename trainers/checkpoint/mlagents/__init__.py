"""The checkpoints of `mlagents-learn`, read as troupe's own."""
