#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# A short, seeded run of every fuzz target.
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"
need_tools clang

"$ROOT/scripts/fuzz" --runs 3000
