"""How the tables join, and when the records of each are known."""
