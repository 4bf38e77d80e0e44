"""The engine. These four files, in this order, are backpropagation:

primitive.py   an operation, and how applying it adds a node to the graph
backward.py    the topological order and the backward pass
value.py       the node, with the record of what made it
shares.py      undoing broadcasting and masking NaNs, so that no rule has to

The rest can wait:

gradients.py   the same backward pass run on Values, for derivatives of any order
storage.py     `.data` and `.grad`, which users may write to without harm to a graph
mode.py        `no_grad`, and the one hook through which tools watch the engine
"""
