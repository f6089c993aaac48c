"""One folder a projection: its state, its queries and what its dataflow routes."""
