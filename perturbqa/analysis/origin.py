from perturbqa.display.origin import describe, warnings

__all__ = ["describe", "warnings"]
