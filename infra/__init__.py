"""Ways to run Feedloom and the servers that it needs."""
