"""The engine. Read `primitive.py`, then `backward.py`: together they are backpropagation.

primitive.py   an operation, and how applying it adds a node to the graph
backward.py    the topological order and the backward pass
value.py       the node: its numbers, its gradient and the record of what made it
gradients.py   the same backward pass run on Values, for derivatives of any order
mode.py        `no_grad`, and the one hook through which tools watch the engine
"""
