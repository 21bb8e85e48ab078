"""Adapters that keep copies of version 0.1's notebooks running, with the same numbers in plainer tables.

Nothing else imports them. New code uses `Study.frame` and `perturbqa.results`.
"""
