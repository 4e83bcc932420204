"""The default fill: many simple predictions, weighted by how well each did on observations hidden from it.

`method.py` has the whole story in order. docs/blend.md describes it for users.
"""
