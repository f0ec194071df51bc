"""Feature selection: screening, exact gains, the acceptance rule, and forward and backward steps."""
