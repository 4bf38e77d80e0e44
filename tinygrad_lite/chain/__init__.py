"""The chain rule, analysed: what `render/` shows.

question.py  from the user's arguments to the graph that answers them
naming.py    what each Node is called, and which layer of a model it belongs to
graph.py     the graph at the user's granularity, with unnamed Nodes folded into edges
paths.py     the largest paths, their count and the remainder, without listing them all
formulas.py  the formula on each edge, a tree of terms.py, from running its rule on symbols.py
elements.py  a graph of tensors as one of scalars, by wiring.py, with the formulas of entries.py
network.py   a graph read as layers of units, and modules.py as calls of Modules
live.py      a graph of stand-ins, so that a page can compute all these numbers again
"""
