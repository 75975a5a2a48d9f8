import tracemalloc

import numpy as np
import pytest
from support import assert_cells_tile_grid, get_layout, make_random_table

from docmm.processing.table.lgpma.recover import recover_table
from docmm.processing.table.lgpma.refine import compute_text_centers, refine_boxes, rescore_pyramids
from docmm.processing.table.lgpma.targets import (
    HEADER_LABEL,
    build_cell_targets,
    build_global_targets,
    build_local_targets,
)
from docmm.structures import Cell, Table


def build_targets(table):
    cells = build_cell_targets(table)
    width, height = cells.aligned_boxes.max(0)[2:].astype(int) + 40
    return cells, build_global_targets(cells, (height, width), (1, 1))


def recover_from_targets(table, **options):
    cells, maps = build_targets(table)
    return recover_table(
        cells.aligned_boxes,
        np.ones(len(cells.aligned_boxes)),
        cells.labels == HEADER_LABEL,
        maps[0],
        **options,
    )


def test_cell_targets_align_boxes_to_rows_and_columns():
    table = Table.from_cells(
        [
            Cell(0, 0, bbox=(10, 10, 30, 20)),
            Cell(0, 1, bbox=(60, 8, 90, 18)),
            Cell(1, 0, bbox=(5, 30, 20, 40)),
        ]
    )
    cells = build_cell_targets(table)
    assert cells.aligned_boxes.tolist() == [[5, 8, 30, 20], [60, 8, 90, 20], [5, 30, 30, 40]]
    assert cells.blank_boxes.tolist() == [[60, 30, 90, 40]]


def test_local_pyramid_peaks_at_text_center():
    box = np.array([[0, 0, 8, 4.0]])
    mask, horizontal, vertical = build_local_targets(box, box, np.array([[1, 0, 4, 4.0]]), (2, 8))[
        0
    ]
    assert mask[0].tolist() == [0, 1, 1, 1, 0, 0, 0, 0]
    assert horizontal[0] == pytest.approx([0.2, 0.6, 1, 9 / 11, 7 / 11, 5 / 11, 3 / 11, 1 / 11])
    assert (vertical == 0.5).all()


@pytest.mark.parametrize('seed', range(60))
def test_recovery_from_gt_boxes_returns_gt_structure(seed):
    rng = np.random.default_rng(seed)
    table = make_random_table(rng, *rng.integers(1, 10, 2))
    result = recover_from_targets(table)
    assert get_layout(result) == get_layout(table)
    assert result.header_row_count == 1


@pytest.mark.parametrize('seed', range(100))
def test_recovery_from_random_boxes_tiles_grid(seed):
    rng = np.random.default_rng(seed)
    box_count = rng.integers(0, 60)
    corners = rng.uniform(-20, 220, (box_count, 2))
    boxes = np.hstack([corners, corners + rng.exponential(rng.uniform(1, 60), (box_count, 2)) - 1])
    boxes = (boxes / 10).round() * 10 if seed % 3 == 0 else boxes
    boxes[rng.random(box_count) < 0.03, rng.integers(4)] = rng.choice([np.nan, np.inf])
    mask = rng.random((20, 20)).repeat(5, 0).repeat(5, 1) if seed % 2 else None
    table = recover_table(
        boxes,
        rng.random(box_count),
        rng.random(box_count) < 0.3,
        mask,
        (2, 2),
        rng.uniform(0.1, 1.1),
    )
    assert_cells_tile_grid(table)
    assert all(cell.header == (cell.row < table.header_row_count) for cell in table.cells)


def test_recovery_finds_blank_rows_and_merges_unless_disabled():
    cells = [
        Cell(row, column, bbox=(50 * column + 9, 30 * row + 9, 50 * column + 40, 30 * row + 20))
        for row in (0, 2)
        for column in range(3)
    ]
    table = Table.from_cells([*cells, Cell(3, 0, bbox=(9, 99, 40, 110)), Cell(3, 1, 1, 2)])
    assert get_layout(recover_from_targets(table)) == get_layout(table)
    assert recover_from_targets(table, search_blanks=False).shape == (3, 3)
    assert len(recover_from_targets(table, merge_blanks=False).cells) == 12


def test_recovery_finds_blank_border_rows_and_columns():
    cells = [
        Cell(row, column, bbox=(50 * column + 9, 20 * row + 9, 50 * column + 25, 20 * row + 18))
        for row, column in np.ndindex(3, 3)
        if column
    ]
    table = Table.from_cells([*cells, Cell(4, 2)])
    assert get_layout(recover_from_targets(table)) == get_layout(table)


def test_refinement_moves_edges_to_gt_box():
    aligned = np.array([[20, 10, 120, 40.0]])
    text = np.array([[40, 15, 70, 30.0]])
    for boxes in (aligned + np.array([6, 3, -25, -4]), aligned + np.array([-8, -4, 12, 5])):
        maps = build_local_targets(boxes, aligned, text, (28, 28))
        refined = refine_boxes(
            boxes, compute_text_centers(boxes, maps[:, 0]), maps[:, 1:], (200, 100)
        )
        assert refined == pytest.approx(aligned, abs=0.5)


def test_refinement_keeps_edges_of_flat_or_reversed_pyramid():
    boxes = np.array([[20, 10, 120, 40.0]])
    gt_pyramids = build_local_targets(boxes, boxes, boxes, (14, 14))[:, 1:]
    for pyramids in (gt_pyramids * 0, gt_pyramids * 0 + 0.5, 1 - gt_pyramids):
        assert (refine_boxes(boxes, np.array([[70, 25.0]]), pyramids, (200, 100)) == boxes).all()


def test_rescoring_with_global_map_extends_truncated_box():
    cells, maps = build_targets(Table([Cell(0, 0, bbox=(20, 10, 120, 50))]))
    boxes = np.array([[20, 10, 100, 50.0]])
    centers = np.array([[70, 30.0]])
    # These pyramids end at the truncated edge.
    local_pyramids = build_local_targets(boxes, boxes, cells.text_boxes, (28, 28))[:, 1:]
    blended = rescore_pyramids(boxes, centers, local_pyramids, maps[:3], (1, 1))
    assert refine_boxes(boxes, centers, local_pyramids, (200, 100))[0, 2] == pytest.approx(100)
    assert refine_boxes(boxes, centers, blended, (200, 100))[0, 2] > 110


def test_global_targets_of_2000_cells_use_memory_linear_in_pixels():
    table = make_random_table(np.random.default_rng(0), 150, 20)
    assert len(table.cells) > 2000
    tracemalloc.start()
    pixel_count = build_targets(table)[1][0].size
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20 * pixel_count
    assert get_layout(recover_from_targets(table)) == get_layout(table)
