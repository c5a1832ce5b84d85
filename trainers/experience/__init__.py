"""What agents went through, stored and served as batches."""
