"""The command line, the settings and the supervisor: the only place that wires the rest."""
