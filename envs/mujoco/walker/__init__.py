"""The ML-Agents Walker task, rebuilt in MuJoCo."""
