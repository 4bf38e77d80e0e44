"""Files of formulas, written as on paper or in LaTeX, read into a graph and never executed.

tokens.py   from the signs that people type to tokens
lines.py    from a file to its definitions, without titles and comments
names.py    what a word means, given the names that the file defines
grammar.py  from an expression's tokens to steps in postfix order
algebra.py  the operation that a step stands for, given the shapes of its operands
reader.py   from definitions to Values
"""

from tinygrad_lite.formula_file.reader import Formulas, read
from tinygrad_lite.formula_file.tokens import FormulaError

__all__ = ["FormulaError", "Formulas", "read"]
