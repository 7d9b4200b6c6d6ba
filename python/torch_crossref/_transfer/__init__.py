"""Carries out a request in another Python process, when no fork of this one could run its kernels.

`launcher` keeps that process. `parcel` packs what the request needs of this one: the kernel and the reference
(`pickler`), the ops that they call (`registered`), and what has changed in the modules that the other process
imports for itself (`modules`).
"""
