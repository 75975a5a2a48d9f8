"""A training step of the paper's LGPMA against one of stock Mask R-CNN R50, on one table."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BitmapMasks
from mmengine.device import get_device
from mmengine.logging import MMLogger
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import InstanceData
from PIL import Image, ImageDraw

from docmm.engine.amp import has_cpu_bf16
from docmm.engine.config import load_config
from docmm.imaging.text_rendering import TextRenderer, list_font_families
from docmm.processing.table.lgpma.targets import build_cell_targets
from docmm.structures import Cell, Table
from docmm.structures.data_sample import TableDataSample

from .common import ROOT, print_row

HEIGHT = 384
WIDTH = 768
GRIDS = ((12, 8), (24, 12))
PAPER_CONFIG = ROOT / 'configs/table/lgpma/lgpma_r50-fpn_12e_pubtabnet.py'
STOCK_CONFIG = 'mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py'


def _draw_table(rows: int, columns: int) -> tuple[torch.Tensor, Table]:
    image = Image.new('RGB', (WIDTH, HEIGHT), 'white')
    cells = []
    renderer = TextRenderer(list_font_families(False)[0].regular, 120 // columns)
    rng = np.random.default_rng(0)
    for row, column in np.ndindex(rows, columns):
        position = 16 + column * (WIDTH - 24) / columns, 12 + row * (HEIGHT - 16) / rows
        (word,) = renderer.draw(ImageDraw.Draw(image), [f'{10 ** rng.uniform(0, 5):.2f}'], position)
        cells.append(Cell(row, column, bbox=word.bbox, text=word.text, header=row == 0))
    return torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous(), Table(cells)


def _make_stock_sample(table: Table) -> DetDataSample:
    cells = build_cell_targets(table)
    masks = np.zeros((len(cells.text_boxes), HEIGHT, WIDTH), np.uint8)
    for mask, (x1, y1, x2, y2) in zip(masks, cells.text_boxes.round().astype(int), strict=True):
        mask[y1:y2, x1:x2] = 1
    instances = InstanceData(
        bboxes=torch.from_numpy(cells.aligned_boxes).float(),
        labels=torch.from_numpy(cells.labels),
        masks=BitmapMasks(masks, HEIGHT, WIDTH),
    )
    return DetDataSample(gt_instances=instances)


def _build_timed_step(
    config: str | Path, image: torch.Tensor, sample: DetDataSample, amp: bool
) -> Callable[[], float]:
    cfg = load_config(config)
    # Random weights take as long as trained ones, and a learning rate of 0 prevents divergence.
    cfg.model.backbone.init_cfg = None
    cfg.optim_wrapper.optimizer.lr = 0.0
    if amp:
        cfg.optim_wrapper.type = 'docmm.AmpOptimWrapper'
    sample.set_metainfo({'img_shape': (HEIGHT, WIDTH)})
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        model = MODELS.build(cfg.model).to(get_device())
        model.init_weights()
        optimizer = build_optim_wrapper(model.train(), cfg.optim_wrapper)

    def step() -> float:
        start = time.perf_counter()
        model.train_step({'inputs': [image], 'data_samples': [sample.clone()]}, optimizer)[
            'loss'
        ].item()
        return time.perf_counter() - start

    return step


def _compare_steps(image: torch.Tensor, table: Table, count: int) -> None:
    steps = {
        'Mask R-CNN R50, fp32': _build_timed_step(
            STOCK_CONFIG, image, _make_stock_sample(table), amp=False
        ),
        'LGPMA R50, fp32': _build_timed_step(
            PAPER_CONFIG, image, TableDataSample(gt_table=table), amp=False
        ),
        'LGPMA R50, --amp': _build_timed_step(
            PAPER_CONFIG, image, TableDataSample(gt_table=table), amp=True
        ),
    }
    # The contenders take turns, so that a change in the machine's speed affects all alike.
    rounds = [[step() for step in steps.values()] for _ in range(1 + count)]
    medians = [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
    device = get_device()
    if device == 'cpu':
        device += ' with bf16' if has_cpu_bf16() else ' without bf16'
    for name, seconds in zip(steps, medians, strict=True):
        print_row(
            name,
            f'{len(table.cells)} cells, {device}',
            seconds=seconds,
            speedup=medians[0] / seconds,
        )


def run(args: argparse.Namespace) -> None:
    MMLogger.get_instance('benchmark', log_level='ERROR')
    for grid in GRIDS:
        _compare_steps(*_draw_table(*grid), args.limit or 5)
