"""The feed generator, through which Bluesky reads public feeds."""
