"""The Triton backend. Importing anything here loads torch and Triton."""
