"""`python -m gourd_perception`, which is how torchrun starts it."""

from gourd_perception.cli import main

main()
