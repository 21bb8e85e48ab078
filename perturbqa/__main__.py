"""`python -m perturbqa`, which is what `accelerate launch -m perturbqa` starts."""

from perturbqa.cli import main

main()
