#!/usr/bin/env bash
# Runs a script of this directory under torchrun, for dist_train.sh and dist_test.sh.
exec python -m torch.distributed.run \
    --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" \
    --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
    --nproc_per_node="$1" "$(dirname "$0")/$2" "${@:3}" --launcher pytorch
