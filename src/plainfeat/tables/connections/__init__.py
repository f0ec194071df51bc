"""Read-only ways into a database, each of which shows it as it stood at one moment."""
