"""troupe's defaults beside those of Stable-Baselines3, on twelve tasks that have no presets."""
