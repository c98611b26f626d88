"""Writes edge_chunks.h5, whose datasets store the chunks at their edges without filters."""

import ctypes
from pathlib import Path

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

DONT_FILTER_PARTIAL_CHUNKS = 2
VALUES = np.arange(40.0).reshape(5, 8) / 7

# h5py has no option for it, but its modules are linked to the library.
hdf5 = ctypes.CDLL(h5p.__file__)


def create(file: h5py.File, name: str, space: h5s.SpaceID, is_packed: bool = False) -> h5py.Dataset:
    plan = h5p.create(h5p.DATASET_CREATE)
    plan.set_chunk((2, 3))
    plan.set_shuffle()
    if is_packed:
        plan.set_deflate(4)
        # These give the header its optional parts.
        if name.startswith("new"):
            plan.set_attr_creation_order(h5p.CRT_ORDER_TRACKED)
            plan.set_attr_phase_change(20, 10)
    plan.set_obj_track_times(is_packed)
    assert hdf5.H5Pset_chunk_opts(ctypes.c_int64(plan.id), DONT_FILTER_PARTIAL_CHUNKS) == 0
    return h5py.Dataset(h5d.create(file.id, name.encode(), h5t.IEEE_F64LE, space, plan))


path = Path(__file__).with_suffix(".h5")
# The two ways to open it give the two versions of an object's header.
for header, mode, oldest in [("old", "w", "earliest"), ("new", "r+", "v110")]:
    with h5py.File(path, mode, libver=(oldest, "v110")) as file:
        create(file, f"{header}_shuffled", h5s.create_simple((5, 8)))[...] = VALUES
        create(file, f"{header}_packed", h5s.create_simple((5, 8)), is_packed=True)[...] = VALUES
        grown = create(file, f"{header}_grown", h5s.create_simple((3, 4), (h5s.UNLIMITED, 8)))
        grown[...] = VALUES[:3, :4]
        grown.resize((5, 8))
        grown[3:] = VALUES[3:]
        grown[:, 4:] = VALUES[:, 4:]
        file.create_dataset(f"{header}_filtered", data=VALUES, chunks=(2, 3), shuffle=True)

with h5py.File(path) as file:
    for name, dataset in file.items():
        assert (dataset[...] == VALUES).all()
        _, corner = dataset.id.read_direct_chunk((4, 6))
        assert corner.startswith(VALUES[4, 6:].tobytes()) != name.endswith("filtered")
