from perturbqa.results.paper import MODELS, PAPER_CEILING, paper_table, printed_table, untreated_table

__all__ = ["MODELS", "PAPER_CEILING", "paper_table", "printed_table", "untreated_table"]
