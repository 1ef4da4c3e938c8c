"""The built-in outcome types. They use only what a stranger's plugin can."""
