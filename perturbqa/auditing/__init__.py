"""Does this model, on this data, stay sure of its answers when the input is destroyed? Nothing is trained."""
