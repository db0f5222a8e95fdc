from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from orthoseg import Instance
from orthoseg.mosaic.tiles import Box, TileGrid
from orthoseg.stitch import links
from orthoseg.stitch.instances import trim
from orthoseg.stitch.stitcher import Stitcher
from tests.id_fields import by_component, by_number, id_field, jittered, spread

seeds = st.integers(0, 10**6)


def stitch(ids, tile_px, halo_px, segment=by_number, watch=None):
    grid = TileGrid(*ids.shape, tile_px, halo_px)
    stitcher, plants = Stitcher(grid), []
    for tile in grid:
        window = ids[tile.window.within(Box(0, 0, *ids.shape))]
        plants += stitcher.add(tile, trim(segment(window), np.ones(window.shape, bool), 2))
        if watch:
            watch(stitcher)
    return plants + stitcher.finish()


def matches(plants, ids):
    """For each plant: the number of the true plant that it covers most, and their IoU."""
    areas = np.bincount(ids.ravel())
    numbers, ious = [], []
    for plant in plants:
        under = np.concatenate(
            [ids[p.box.within(Box(0, 0, *ids.shape))][p.mask] for p in plant.patches]
        )
        votes = np.bincount(under)
        votes[0] = 0
        numbers.append(votes.argmax())
        ious.append(votes.max() / (under.size + areas[votes.argmax()] - votes.max()))
    return np.array(numbers), np.array(ious)


def mistakes(plants, ids):
    """Plants lost plus plants doubled: unlike in the count, they cannot cancel out."""
    found = len(set(matches(plants, ids)[0]) - {0})
    return (ids.max() - found) + (len(plants) - found)


def crowded(seed, **options):
    return id_field(seed, (1100, 1150), spread(seed, 2500, 6, 70), **options)


def disc(ids, number, row, col, radius):
    y, x = np.ogrid[: ids.shape[0], : ids.shape[1]]
    ids[(np.hypot(y - row, x - col) <= radius) & (ids == 0)] = number
    return ids


def in_turn(*segmenters):
    """A segmenter that behaves differently in each tile."""
    remaining = iter(segmenters)
    return lambda window: next(remaining)(window)


def as_one(window):
    return by_number((window > 0).astype(int))


def blind(window):
    return []


@settings(max_examples=2)
@given(seeds)
def test_perfect_tiles_give_every_plant_exactly(seed):
    widths = [1500, 90, 7, *spread(seed, 1500, 6, 600)]
    ids = id_field(seed, (2150, 2600), widths, centres=[(900, 900), (2048, 2048), (512, 2048)])
    for tile_px in (512, 1024):
        numbers, ious = matches(stitch(ids, tile_px, 64), ids)
        assert sorted(numbers) == list(range(1, ids.max() + 1))
        assert ious.min() == 1


@settings(max_examples=12)
@given(seeds, st.sampled_from([1, 4, 16, 32]), st.sampled_from([by_number, by_component]))
def test_any_halo_is_exact_even_where_arms_join_out_of_sight(seed, halo_px, segment):
    ids = id_field(seed, (400, 450), spread(seed, 150, 6, 300), parts=False)
    numbers, ious = matches(stitch(ids, 64, halo_px, segment), ids)
    assert len(numbers) == ids.max()
    assert ious.min() == 1


@settings(max_examples=2)
@given(seeds, st.sampled_from([by_number, by_component]))
def test_no_halo_still_joins_what_the_seams_cut(seed, segment):
    ids = crowded(seed, parts=False)
    assert mistakes(stitch(ids, 512, 0, segment), ids) <= 0.005 * ids.max()


@settings(max_examples=2)
@given(seeds)
@pytest.mark.parametrize("halo_px", [0, 64])
def test_masks_that_differ_by_a_pixel(halo_px, seed):
    ids, rng = crowded(seed, parts=halo_px > 0), np.random.default_rng(seed)
    plants = stitch(ids, 512, halo_px, lambda window: [jittered(i, rng) for i in by_number(window)])
    assert mistakes(plants, ids) <= 0.005 * ids.max()


@pytest.mark.parametrize(("halo_px", "jitter"), [(0, False), (64, False), (64, True)])
def test_plants_that_touch_on_all_sides(halo_px, jitter):
    rng = np.random.default_rng(0)
    centres = np.mgrid[8:700:16, 8:700:16].reshape(2, -1) * 1.03 + rng.uniform(-4, 4, (2, 44 * 44))
    numbers = np.zeros((730, 730), int)
    numbers[tuple(centres.astype(int))] = np.arange(1, 44 * 44 + 1)
    ids = numbers[tuple(ndimage.distance_transform_edt(numbers == 0, return_indices=True)[1])]
    plants = stitch(
        ids, 512, halo_px, lambda w: [jittered(i, rng) if jitter else i for i in by_number(w)]
    )
    assert mistakes(plants, ids) <= 0.005 * ids.max()


def test_overlapping_masks_stay_apart_and_whole():
    ids = id_field(3, (700, 700), spread(3, 600, 10, 120), parts=False)
    grown = [
        Instance(ndimage.binary_dilation(np.pad(i.mask, 5), iterations=5), i.row - 5, i.col - 5)
        for i in by_number(ids)
    ]
    windows = (tile.window for tile in TileGrid(*ids.shape, 128, 32))

    def segment(_):
        window = next(windows)
        return [replace(i, row=i.row - window.top, col=i.col - window.left) for i in grown]

    areas = [sum(p.mask.sum() for p in plant.patches) for plant in stitch(ids, 128, 32, segment)]
    expected = [i.mask.sum() for i in trim(grown, np.ones(ids.shape, bool), 1)]
    assert sorted(areas) == sorted(expected)


def unreliable(rng):
    """Like a network: worst at the window's edge, where it misses, halves and merges plants."""

    def segment(window):
        window = window.copy()
        inner = Box(0, 0, *window.shape).grown(-24)
        instances = []
        for number, box in enumerate(ndimage.find_objects(window), start=1):
            if not box:
                continue
            at_edge = not inner.holds(Box(box[0].start, box[1].start, box[0].stop, box[1].stop))
            fault = rng.integers(4) if at_edge else None
            part = window[box]
            if fault == 0:
                part[part == number] = 0
            elif fault == 1:
                half = part[: len(part) // 2]
                half[half == number] = window.max() + 1
            elif fault == 2:
                beside = part[ndimage.binary_dilation(part == number) & (part != number)]
                part[part == number] = beside.max(initial=0) or number
        for instance in by_number(window):
            instances.append(replace(jittered(instance, rng), label=int(rng.random() < 0.2)))
        return instances

    return segment


@pytest.mark.parametrize("seed", [0, 1])
def test_tiles_that_disagree_leave_no_doubles_slivers_or_chains(seed):
    # Bare margins, so that the mosaic's own edge is not held against the stitching.
    ids = np.pad(id_field(seed, (1100, 1100), spread(seed, 1500, 20, 80), parts=False), 30)
    plants = stitch(ids, 512, 64, unreliable(np.random.default_rng(seed)))
    assert mistakes(plants, ids) <= 0.015 * ids.max()
    assert (matches(plants, ids)[1] < 0.5).mean() <= 0.01


def test_a_plant_on_a_seam_that_one_tile_missed_is_whole():
    ids = disc(np.zeros((200, 400), int), 1, 100, 195, 20)
    for order in ((by_number, blind), (blind, by_number)):
        assert matches(stitch(ids, 200, 32, in_turn(*order)), ids)[1].tolist() == [1]


def test_what_only_the_halo_or_a_scrap_shows_is_no_plant():
    ids = disc(disc(np.zeros((200, 400), int), 1, 30, 215, 8), 2, 120, 235, 40)
    assert stitch(ids, 200, 32, in_turn(by_number, blind)) == []


@pytest.mark.parametrize(("junction", "count"), [(185, 1), (215, 2)])
def test_the_tile_that_owns_the_junction_decides_between_one_and_two(junction, count):
    ids = disc(
        disc(np.zeros((200, 400), int), 1, 100, junction - 38, 40), 2, 100, junction + 38, 40
    )
    plants = stitch(ids, 200, 32, in_turn(as_one, by_number))
    assert len(plants) == count
    assert sum(p.mask.sum() for plant in plants for p in plant.patches) == (ids > 0).sum()


def test_a_row_along_the_seam_is_not_chained():
    ids = np.zeros((400, 800), int)
    for index in range(12):
        disc(ids, index + 1, 25 + 30 * index, 400, 16)
    pairs = [lambda w, k=k: by_number(np.where(w > 0, (w + k) // 2, 0)) for k in (1, 2)]
    plants = stitch(ids, 400, 32, in_turn(*pairs))
    assert len(plants) >= 6
    assert matches(plants, ids)[1].min() > 0.3


def test_the_class_comes_from_the_tile_that_holds_most_of_the_plant():
    ids = disc(np.zeros((200, 400), int), 1, 100, 210, 20)
    doubting = lambda w: [replace(i, label=1, score=0.5) for i in by_number(w)]  # noqa: E731
    [plant] = stitch(ids, 200, 32, in_turn(by_number, doubting))
    assert plant.label == 1
    assert 0.5 < plant.score < 0.75


def test_work_is_linear_and_memory_flat(monkeypatch):
    compared = []
    overlap = links._overlap
    monkeypatch.setattr(links, "_overlap", lambda *pair: compared.append(1) or overlap(*pair))

    def cost(rows):
        y, x = np.mgrid[: rows * 128, :256] + 5
        held = []
        compared.clear()
        stitch(y // 16 * 20 + x // 16 + 1, 128, 16, watch=lambda s: held.append(len(s)))
        return len(compared), max(held)

    (few, held_few), (many, held_many) = cost(4), cost(16)
    assert 0 < many < 5.5 * few
    assert held_many == held_few
