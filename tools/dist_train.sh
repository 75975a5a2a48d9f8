#!/usr/bin/env bash
# Usage: dist_train.sh CONFIG PROCESSES [options of train.py]
# One process for each GPU, or on a CPU for each core. NNODES, NODE_RANK, MASTER_ADDR and PORT
# spread it over several machines.
exec bash "$(dirname "$0")/dist_launch.sh" "${2:?usage: dist_train.sh CONFIG PROCESSES}" train.py "$1" "${@:3}"
