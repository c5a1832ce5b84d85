"""ML-Agents trainer files, translated into troupe's settings."""
