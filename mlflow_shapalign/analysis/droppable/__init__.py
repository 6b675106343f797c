"""The features that can be left out together.

Features that are harmless one by one may not be so together: they can stand in for each other, and
small gains add up. So their own PFI only proposes a set, which is then shuffled as one.
"""
