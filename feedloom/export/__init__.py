"""Public posts, follows and engagement as of one position of the log, in files for analysis."""
