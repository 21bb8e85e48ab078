"""Lists and objects that were saved as the text of one cell, as a CSV file holds them. No code is ever run."""

import ast
import json
import re
import warnings
from contextlib import suppress

from perturbqa.data.json_values import DecimalText
from perturbqa.data.values import as_list, has

_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
# The next two patterns match whole strings first, as group 1, so that nothing inside a string is changed.
_NUMPY_WRAPPER = re.compile(rf"({_STRING.pattern})|\b(?:array|np\.\w+)(?=\()|,\s*dtype=[^,()]+", re.DOTALL)
_NUMPY_GAP = re.compile(rf"({_STRING.pattern})|(?<=[\])}}])\s+(?=[\[{{]|array\(|list\()|\blist(?=\()", re.DOTALL)
# Python's parser needs hundreds of bytes for each string, and for each character outside the strings.
_SMALL_LITERAL = re.compile(rf"""(?:{_STRING.pattern}|[^'"]){{0,100000}}+""", re.DOTALL)


def from_literal(cell: object) -> object:
    """Return the list or object that a cell spells as JSON, Python or numpy would. Any other cell is returned as is."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if text[:1] + text[-1:] not in ("[]", "{}") or not _SMALL_LITERAL.fullmatch(text):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=DecimalText)
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes in what may be plain text
            return _from_python_or_numpy(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell


def _from_python_or_numpy(text: str) -> object:
    inside = text[1:-1]
    # numpy writes no commas between items, and Python would join such strings into one.
    if text.startswith("[") and not _STRING.sub("", inside).strip():
        return [ast.literal_eval(item) for item in _STRING.findall(text)]
    if re.fullmatch(r"\[[-\d\s]+\]", text):
        return inside.split()
    return ast.literal_eval(_NUMPY_WRAPPER.sub(lambda match: match[1] or "", text))


def from_nested_literal(cell: object) -> object:
    """Do as `from_literal`, and also read numpy's lists of lists or objects, which have no commas between items."""
    if not isinstance(cell, str) or not cell.lstrip().startswith("[") or not _SMALL_LITERAL.fullmatch(cell):
        return from_literal(cell)
    value = from_literal(_NUMPY_GAP.sub(_with_comma, cell))
    return cell if isinstance(value, str) else value


def _with_comma(match: re.Match[str]) -> str:
    """A string stays, a gap between two items becomes a comma, and the word `list` goes."""
    if match[1]:
        return match[1]
    return "," if match[0].isspace() else ""


def answers_in_cell(cell: object) -> object:
    """Return the list of texts, or SQuAD's object, that an answer cell spells. Any other cell is returned as is."""
    if not isinstance(cell, str):
        return cell
    value = cell.removesuffix(".0") if isinstance(cell, DecimalText) else from_literal(cell)
    are_answers = all(type(item) is str or has(item, "text") for item in as_list(value))
    return value if are_answers else cell
