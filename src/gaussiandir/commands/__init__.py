"""One declaration of each operation, and what is made from it: the shell, the batch modules and the panels' worker."""
