"""Converts the contents of older files to the current format, with one module for each file.

No other package handles an older format. Each function returns current contents unchanged.

Format 1 has no `result.yaml`, no snapshot and no incumbent. Format 2 stores state as English
sentences, and so do the earliest files of format 3, which are recognized by their keys.
"""
