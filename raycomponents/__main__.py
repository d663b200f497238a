"""`python -m raycomponents`."""

from .cli import main

main()
