"""Adapters for copies of version 0.1's notebooks and for programs written like them: the same numbers, shown plainly.

Nothing else imports them. New code uses `Study.frame` and `perturbqa.results`.
"""
