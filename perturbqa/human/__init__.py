"""The kit for repeating the paper's human evaluation (Section 3.2). The rest of the library does not depend on it."""
