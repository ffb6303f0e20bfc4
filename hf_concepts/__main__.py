"""`python -m hf_concepts`, the form that launchers need."""

from .cli import main

main()
