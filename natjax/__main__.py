"""`python -m natjax` is the `natjax` command."""

from natjax.cli import main

if __name__ == "__main__":
    main()
