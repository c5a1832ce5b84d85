"""Goal environments, whose episodes are relabeled for hindsight experience replay."""
