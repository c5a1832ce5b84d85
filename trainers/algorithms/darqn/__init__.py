"""DARQN: a recurrent Q-network that attends to parts of its images."""
