"""The default fill: a stacked ensemble of simple fills, weighted by their errors on hidden observations.

Start with `method.py`. docs/blend.md describes it for users.
"""
