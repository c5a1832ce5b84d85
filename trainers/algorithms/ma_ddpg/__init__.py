"""Multi-agent DDPG and its variants."""
