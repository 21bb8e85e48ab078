from perturbqa.display.html import Html, box, bullets, join, listing, marked, paragraph, table, with_interval

__all__ = ["Html", "box", "bullets", "join", "listing", "marked", "paragraph", "table", "with_interval"]
