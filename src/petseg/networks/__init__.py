"""The networks, and the descriptions that a model's card holds of them."""
