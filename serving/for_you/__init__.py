"""For You: a ranked timeline. `feed` declares it; `plugins` says how to add to it."""
