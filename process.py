"""The entry point of the challenge image. See docs/challenge.md."""

from petseg.challenge.entry import main

if __name__ == "__main__":
    main()
