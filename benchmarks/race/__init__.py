"""The time that PPO takes to reach a score, in troupe and in other libraries."""
