"""The ML-Agents protocol: its messages, the gRPC server, and the session with a player."""
