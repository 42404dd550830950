"""A model is a card and its weights: reading, storing and importing them."""
