"""What a feature is: frozen nodes, windows, kinds, units and sentences. No data."""
