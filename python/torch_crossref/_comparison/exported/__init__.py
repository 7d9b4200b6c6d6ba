"""Lets the search take .pt2 files.

`archive` reads a file, `graph` its nodes, and `modules` rebuilds its modules. `files` compares two of them.
"""
