"""HDF5 as h5py writes it, over all its options.

Each file loads as h5py reads it, unless it is of a kind that is refused.
`STENCILC_HDF5_FILES` sets how many random files are tried.
"""

import os
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pytest
from numpy.typing import NDArray

import stencilc

pytestmark = [pytest.mark.usefixtures("scratch"), pytest.mark.filterwarnings("ignore:.*is never used")]

FILES = int(os.environ.get("STENCILC_HDF5_FILES", "400"))
PLANE = np.arange(12.0).reshape(3, 4)
# The last has more chunks of one element than a page of an index holds.
SHAPES = [(), (1,), (23,), (3, 4), (17, 9), (5, 1, 6), (7, 6, 11), (41, 33)]
NUMPY_TYPES = ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", ">f2", "<f4", ">f4", "<f8", ">f8"]
LIBRARY_VERSIONS = ["earliest", ("v108", "v108"), ("v110", "v110"), ("v112", "v114"), "latest"]


def program_for(shape: tuple[int, ...]) -> stencilc.Program:
    if not shape:
        return stencilc.Program("grid x = 1  scalar u = 0  step { }", backend="reference")
    axes = ", ".join(f"{axis} = {size}" for axis, size in zip("zyx"[-len(shape) :], shape, strict=True))
    return stencilc.Program(f"grid {axes}  field u  step {{ }}", backend="reference")


def loaded(path: str) -> NDArray[Any]:
    return program_for((3, 4)).start(load={"u": path})["u"]


def refusal(path: str) -> str:
    with pytest.raises(stencilc.Error) as raised:
        loaded(path)
    return str(raised.value)


def pick(random: np.random.Generator, choices: list[Any]) -> Any:
    return choices[random.integers(len(choices))]


def partial_integer(base: h5py.h5t.TypeID, precision: int, offset: int) -> h5py.h5t.TypeID:
    own = base.copy()
    own.set_precision(precision)
    own.set_offset(offset)
    return own


def small_float(base: h5py.h5t.TypeID, exponent: int, fraction: int, size: int) -> h5py.h5t.TypeID:
    own = base.copy()
    own.set_fields(exponent + fraction, fraction, exponent, 0, fraction)
    own.set_precision(1 + exponent + fraction)
    own.set_size(size)
    own.set_ebias(2 ** (exponent - 1) - 1)
    return own


def random_type(random: np.random.Generator) -> h5py.h5t.TypeID:
    if random.random() < 0.75:
        return h5py.h5t.py_create(np.dtype(pick(random, NUMPY_TYPES)), logical=True)
    if random.random() < 0.6:
        base = pick(random, [h5py.h5t.STD_I16LE, h5py.h5t.STD_U16BE, h5py.h5t.STD_I32BE, h5py.h5t.STD_I64LE])
        return partial_integer(base, int(random.integers(5, 13)), int(random.integers(0, 5)))
    base = pick(random, [h5py.h5t.IEEE_F32LE, h5py.h5t.IEEE_F32BE])
    return small_float(base, *pick(random, [(8, 7, 2), (7, 16, 3), (6, 13, 4)]))


def random_storage(random: np.random.Generator, shape: tuple[int, ...], own: h5py.h5t.TypeID) -> dict[str, Any]:
    """Keywords for `create_dataset`."""
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    options: dict[str, Any] = {"dcpl": creation, "track_order": random.random() < 0.3}
    if random.random() < 0.4:
        options["fillvalue"] = 1
    if not shape or random.random() < 0.2:
        if random.random() < 0.4:
            creation.set_layout(h5py.h5d.COMPACT)
        return options
    options["fill_time"] = pick(random, ["alloc", "ifset", "ifset", "never"])
    options["maxshape"] = tuple(pick(random, [size, size, size + int(random.integers(1, 9)), None]) for size in shape)
    options["chunks"] = tuple(pick(random, [1, size, int(random.integers(1, size + 1))]) for size in shape)
    if random.random() < 0.2:
        creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    if random.random() < 0.4:
        return options
    options["compression"] = pick(random, [None, "gzip", "gzip", "lzf", "gzip" if own.get_size() == 3 else "szip"])
    if options["compression"] == "szip":
        options["compression_opts"] = (pick(random, ["ec", "nn"]), pick(random, [2, 8, 16]))
    is_partial = own.get_class() != h5py.h5t.ENUM and own.get_precision() < 8 * own.get_size()
    options["shuffle"] = random.random() < 0.4
    if options["compression"] == "szip":
        # After a filter that changes the length, HDF5's own SZIP writes out of bounds.
        options["fletcher32"] = random.random() < 0.4
    elif is_partial and random.random() < 0.6:
        creation.set_filter(h5py.h5z.FILTER_NBIT)
    elif not is_partial and own.dtype.kind != "b" and own.get_size() in (4, 8) and random.random() < 0.3:
        options["scaleoffset"] = 2 if own.dtype.kind == "f" else 0
    else:
        options["fletcher32"] = random.random() < 0.4
    return options


def write_random_file(random: np.random.Generator, shape: tuple[int, ...]) -> str:
    """Writes `m.h5`, and gives the path of the dataset in it that is named `u`."""
    own = random_type(random)
    options = random_storage(random, shape, own)
    values = np.round(random.uniform(-100, 100, shape), pick(random, [-2, 0, 2]))
    path = pick(random, ["u", "model/u", "a/b/u"])
    file_options = pick(random, [{}, {}, {"userblock_size": 1024}, {"track_order": True}, {"fs_strategy": "page"}])
    with h5py.File("m.h5", "w", libver=pick(random, LIBRARY_VERSIONS), **file_options) as file:
        for neighbour in range(pick(random, [0, 1, 30])):
            file[f"{path}_{neighbour}"] = -values
        if random.random() < 0.2:
            own.commit(file.id, b"type")
        dataset = file.create_dataset(path, shape, h5py.Datatype(own), **options)
        for attribute in range(pick(random, [0, 0, 20])):
            dataset.attrs[f"note {attribute}"] = "text"
        if own.get_class() == h5py.h5t.ENUM:
            values = values > 0
        written = pick(random, ["all", "all", "all", "a box", "none"])
        if written == "all" or not shape:
            dataset[...] = values
        elif written == "a box":
            box = tuple(slice(int(random.integers(size)), None) for size in shape)
            dataset[box] = values[box]
        if "maxshape" in options and random.random() < 0.3:
            dataset.resize([int(random.integers(1, size + 1)) for size in shape])
            dataset.resize(shape)
    return path


def test_random_files_load_as_h5py_reads_them() -> None:
    programs = {shape: program_for(shape) for shape in SHAPES}
    compared = 0
    for seed in range(FILES):
        random = np.random.default_rng(seed)
        shape = pick(random, SHAPES)
        try:
            path = write_random_file(random, shape)
            with h5py.File("m.h5") as file:
                expected = file[path][...] if file[path].dtype == bool else file[path].astype("f8")[...]
        except (ValueError, TypeError, KeyError, OSError):
            # HDF5 does not take every combination.
            continue
        try:
            found = programs[shape].start(load={"u": "m.h5"})["u"]
        except stencilc.Error as error:
            pytest.fail(f"seed {seed}: {error}")
        np.testing.assert_array_equal(found, expected, f"seed {seed}")
        compared += 1
    assert compared > 0.8 * FILES


@pytest.mark.parametrize("is_allocated_early", [False, True])
def test_a_shape_below_its_maximum(is_allocated_early: bool) -> None:
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if is_allocated_early:
        creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    with h5py.File("m.h5", "w", libver="latest") as file:
        file.create_dataset("u", data=PLANE, chunks=(1, 2), maxshape=(5, 8), dcpl=creation)
    assert np.array_equal(loaded("m.h5"), PLANE)


def test_twelve_bits_and_bfloat16() -> None:
    special = np.array([[0, -0.5, np.inf, -np.inf], [np.nan, 2.0**-130, 2.0**127, 1 + 2.0**-7], [1, 2, 3, 4]])
    twelve_bits = h5py.Datatype(partial_integer(h5py.h5t.STD_I16LE, 12, 3))
    with h5py.File("m.h5", "w") as file:
        file.create_dataset("twelve", (3, 4), twelve_bits)[...] = PLANE - 6
        file.create_dataset("brain", (3, 4), h5py.Datatype(small_float(h5py.h5t.IEEE_F32LE, 8, 7, 2)))[...] = special
        file.create_dataset("byte", (3, 4), h5py.Datatype(small_float(h5py.h5t.IEEE_F32LE, 4, 3, 1)))
    assert np.array_equal(loaded("m.h5:twelve"), PLANE - 6)
    assert np.array_equal(loaded("m.h5:brain"), special, equal_nan=True)
    assert "format that cannot be read" in refusal("m.h5:byte")


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("texts", [0, 20])
def test_links_are_followed_or_refused(libver: str, texts: int) -> None:
    Path("data").mkdir()
    with h5py.File("data/other.h5", "w") as file:
        file["group/values"] = PLANE

    def link_to(link: h5py.SoftLink | h5py.ExternalLink, name: str = "u") -> str:
        with h5py.File("data/m.h5", "w", libver=libver) as file:
            file["mask"] = 0 * PLANE
            file[name] = link
            for text in range(texts):
                file[f"text {text}"] = "a group with many links stores them in another way"
        return "data/m.h5"

    assert np.array_equal(loaded(link_to(h5py.ExternalLink("other.h5", "group/values"))), PLANE)
    assert np.array_equal(loaded(link_to(h5py.ExternalLink("/moved/other.h5", "/group/values"), "in/U")), PLANE)
    assert np.array_equal(loaded(link_to(h5py.ExternalLink("other.h5", "group"), "far") + ":values"), PLANE)
    assert "gone.h5" in refusal(link_to(h5py.ExternalLink("gone.h5", "values")))
    assert "nothing has that name" in refusal(link_to(h5py.ExternalLink("other.h5", "gone")))
    assert "/gone" in refusal(link_to(h5py.SoftLink("/gone")))
    assert "circle" in refusal(link_to(h5py.SoftLink("/u")))
    assert "circle" in refusal(link_to(h5py.ExternalLink("m.h5", "/u")))
    assert "pick one" in refusal(link_to(h5py.ExternalLink("gone.h5", "values"), "speed"))
    assert "pick one" in refusal(link_to(h5py.SoftLink("/gone"), "speed"))


def test_an_array_that_cannot_be_read_does_not_make_its_neighbour_the_only_one() -> None:
    layout = h5py.VirtualLayout((3, 4), "f8")
    layout[...] = h5py.VirtualSource(".", "mask", (3, 4))
    for cause, write in {
        "virtual": lambda file: file.create_virtual_dataset("speed", layout),
        "complex": lambda file: file.create_dataset("speed", data=1j * PLANE),
        "raw files": lambda file: file.create_dataset("speed", data=PLANE, external="speed.bin"),
        "empty": lambda file: file.create_dataset("speed", data=h5py.Empty("f8")),
    }.items():
        with h5py.File("m.h5", "w") as file:
            file["mask"] = PLANE
            write(file)
        assert "pick one" in refusal("m.h5")
        assert cause in refusal("m.h5:speed")
        assert np.array_equal(loaded("m.h5:mask"), PLANE)


def test_arrays_of_pytables_count_and_scales_do_not() -> None:
    with h5py.File("m.h5", "w") as file:
        file["speed"] = PLANE.T
        file["x"] = np.arange(4)
        file["x"].make_scale()
        file["speed"].dims[0].attach_scale(file["x"])
        file["speed"].attrs["CLASS"] = np.bytes_("CARRAY")
    assert np.array_equal(loaded("m.h5"), PLANE)
    with h5py.File("m.h5", "a") as file:
        file["mask"] = 0 * PLANE
    assert "pick one" in refusal("m.h5")


def test_attributes_of_plain_hdf5_change_nothing() -> None:
    with h5py.File("m.h5", "w") as file:
        file.create_dataset("u", (3, 4), "u2", chunks=(1, 4))[0] = 65535
        file["u"].attrs.update({"scale_factor": 0.5, "_FillValue": np.uint16(7)})
        expected = file["u"][...]
    assert np.array_equal(loaded("m.h5"), expected)
