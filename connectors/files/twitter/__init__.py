"""Twitter's API responses, and the archive that it gives an account."""
