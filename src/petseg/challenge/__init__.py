"""The contracts of grand-challenge.org and autoPET."""
