"""The code that runs beside a user's method, in that method's own process.

That process may be another environment's Python. So this package works on Python 3.7, needs only the
standard library and NumPy, and imports nothing else of l3fbench. `methods/process.py` is the other side.
"""
