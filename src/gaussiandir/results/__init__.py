"""The result of any registration, and what can be done with one."""
