"""From agents' rewards to episodes, and from episodes to scores."""
