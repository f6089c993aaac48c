"""The capacity model: `model` does the sums, and `measuring` takes its inputs from a deployment."""
