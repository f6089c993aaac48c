"""For You: a ranked timeline. `ranking` lists its stages; `plugins` says how to add to it."""
