"""Generated surroundings of one lesion, far cheaper and more varied than a whole phantom."""
