"""Training the click network: scenes around one lesion, looks at them, and the recipe family."""
