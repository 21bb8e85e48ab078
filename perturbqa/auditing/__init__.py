"""Does this model, on this data, stay sure of its answers when the input is destroyed? Nothing is trained.

`audit.py` asks the model, `measures.py` counts its answers, and `report.py` shows the result.
"""
