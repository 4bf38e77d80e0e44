"""The chain rule, analysed: what `render/` shows.

naming.py    what each Node is called, and which layer of a model it belongs to
graph.py     the graph at the user's granularity, with unnamed Nodes folded into edges
paths.py     the largest paths, their count and the remainder, without listing them all
formulas.py  the formula on each edge, a tree of terms.py, from running its rule on symbols.py
"""
