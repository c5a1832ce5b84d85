"""What a run stores: checkpoint files, their migrations, and run folders."""
