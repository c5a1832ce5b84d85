"""TD7: TD3 with learned embeddings, loss-adjusted priorities and policy checkpoints."""
