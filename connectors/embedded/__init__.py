"""The log, control plane and dead letters of a deployment with no servers, in SQLite."""
