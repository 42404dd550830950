"""One click, one lesion: a method a file."""
