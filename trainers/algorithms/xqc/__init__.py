"""XQC: SAC with batch- and weight-normalized categorical critics."""
