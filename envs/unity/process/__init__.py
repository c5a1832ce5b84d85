"""Finding, launching, monitoring and restarting Unity players."""
