"""A config's stages, which `run.py` calls in order.

A stamp is a hash of all that a result depends on. It is kept with the result, so that a second run
skips what is current.
"""
