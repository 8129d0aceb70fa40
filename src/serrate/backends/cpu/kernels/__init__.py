"""The kernels, by family. They never run as Python: `translate.py` compiles them.

They work on addresses and byte counts, and allocate nothing. They bound every offset and index
that they read, since an array may have changed since it was checked. The parameters between
`end` and the first address are constants, with a compiled kernel for each combination.
"""
