"""The training loop: collecting experience, updating learners and evaluating policies."""
