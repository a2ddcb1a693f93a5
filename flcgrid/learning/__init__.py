"""Federated learning: the models, their training, and the Flower app."""
