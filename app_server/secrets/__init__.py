"""Keeps the user's keys and passwords from the model, by putting a mask in place of each value.

A text is masked once, before it is cut to size and before it joins the history or the inbox, so
each request still extends the last. What clients are sent is never masked.
"""
