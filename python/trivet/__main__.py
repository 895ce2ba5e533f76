"""`python -m trivet` is the `trivet` command."""

from trivet._command import main

main()
