"""Angles, codes, totals, amounts, held values and hard bounds, around any method.

    encode the series → method.predict → decode the estimate → clip to the bounds

The rules work on tensors, so that an exported model has the same ones.
"""
