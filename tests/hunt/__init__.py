"""Generated problems from real fields, with answers that owe nothing to the product.

A few run with the tests. For a long run: `cd tests && python -m hunt 500`.
"""
