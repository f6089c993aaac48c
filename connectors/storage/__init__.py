"""What is kept outside the log and the shards: snapshots, and the archive of a trimmed log."""
