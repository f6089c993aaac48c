"""Runs any projection: the Bytewax dataflow, the worker around it and shard queries."""
