"""The built-in policies. Each is an ordinary plugin, found through an entry point."""
