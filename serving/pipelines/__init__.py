"""A timeline is a declared list of sources and named stages. These are the shared parts."""
