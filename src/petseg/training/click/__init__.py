"""Training the click network: looks at lesions and at plain tissue, and the recipe family."""
