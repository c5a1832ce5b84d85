"""Environments with several agents in each copy, on PettingZoo's parallel and AEC APIs."""
