"""Files of formulas, one `name = expression` a line, read into a graph and never executed.

tokens.py  from the signs that people type to Python's
reader.py  from lines to Values
"""

from tinygrad_lite.formula_file.reader import Formulas, read
from tinygrad_lite.formula_file.tokens import FormulaError

__all__ = ["FormulaError", "Formulas", "read"]
