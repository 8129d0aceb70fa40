"""Kernels in Numba, by family. Imported only to compile one that is not cached.

They work on addresses and byte counts, allocate nothing and raise nothing. They bound every
offset and index that they read, since an array may have changed since it was checked.
"""
