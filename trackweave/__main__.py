"""`python -m trackweave`, the same as the `trackweave` command."""

from trackweave.cli.main import main

if __name__ == "__main__":
    main()
