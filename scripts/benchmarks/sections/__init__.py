# SPDX-License-Identifier: BSD-3-Clause
"""One module a section: a one-line docstring, DEFAULT (whether it runs unasked) and run(bench)."""
