# SPDX-License-Identifier: BSD-3-Clause
"""What scripts/bench runs."""
