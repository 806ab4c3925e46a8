"""Training of the networks that stages run: one loop, and a task for each network."""
