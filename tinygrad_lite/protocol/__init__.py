"""How a Value passes for a NumPy array: operators, methods, dispatch and conversion.

Nothing here knows about derivatives. It routes each spelling of an operation, such as `a * b`,
`np.multiply(a, b)` or `a.sum()`, to the one function that `ops/` registered for it.
"""
