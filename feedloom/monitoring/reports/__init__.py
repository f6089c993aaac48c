"""What relays, supervisors and servers say of themselves, kept in the control plane."""
