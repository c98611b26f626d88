"""Fails if the files of a crate import each other in a cycle, or if its modules do with all that is inside them."""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]
USE = r"use ([\w:{},*\s]+);"


def expand(tree: str) -> Iterator[str]:
    """The paths of a `use` tree such as `a::{b, c::d}`."""
    innermost = re.search(r"([\w:]*)\{([^{}]*)\}", tree)
    if innermost is None:
        yield from tree.split(",")
        return
    paths = ",".join(innermost[1] + item for item in innermost[2].split(",") if item)
    yield from expand(tree[: innermost.start()] + paths + tree[innermost.end() :])


def used_paths(code: str, prefix: str = r"\b") -> Iterator[list[str]]:
    for tree in re.findall(prefix + USE, code):
        yield from (path.split("::") for path in expand(re.sub(r"\s+as\s+\w+|\s", "", tree)))


def named_paths(code: str) -> Iterator[list[str]]:
    yield from used_paths(code)
    yield from (path.split("::") for path in re.findall(r"\b[a-z_]\w*(?:::\w+)+", re.sub(USE, "", code)))


def code_of(file: Path) -> str:
    """Without comments, tests and the paths of `pub(in ...)`. In a module within the file, `super` is the file."""
    code = re.sub(r"//.*|\(in [\w:]+\)", "", re.split(r"#\[cfg\((?:all\()?test\b.*\]\s*mod \w+ \{", file.read_text())[0])
    return re.sub(r"(?ms)^[\w() ]*mod \w+ \{.*?^\}", lambda inner: inner[0].replace("super::", "self::"), code)


def target(path: list[str], module: Module, codes: dict[Module, str]) -> Module:
    """The module of the file that defines what a path names, which is `module` itself for another crate's."""
    if path[0] == "crate":
        # An exported macro is named at the root, wherever it stands.
        module = next((other for other, code in codes.items() if f"macro_rules! {path[1]} " in code), ())
        path = path[1:]
    for name in path:
        if name == "super":
            module = module[:-1]
        elif (*module, name) in codes:
            module = (*module, name)
        elif name != "self":
            exported = (other for other in used_paths(codes[module], r"pub\S* ") if other[-1] == name and other != path)
            return next((target(other, module, codes) for other in exported), module)
    return module


def cycle_in(source: Path) -> list[Module] | None:
    def module_of(file: Path) -> Module:
        parts = file.relative_to(source).with_suffix("").parts
        return parts[:-1] if parts[-1] in ("mod", "lib") else parts

    codes = {module_of(file): code_of(file) for file in source.rglob("*.rs") if file.stem not in ("main", "tests")}
    among_files: dict[Module, set[Module]] = defaultdict(set)
    among_siblings: dict[Module, set[Module]] = defaultdict(set)
    for module, code in codes.items():
        for other in {target(path, module, codes) for path in named_paths(code)} - {module}:
            among_files[module].add(other)
            parting = next((at + 1 for at, (a, b) in enumerate(zip(module, other)) if a != b), None)
            if parting:
                among_siblings[module[:parting]].add(other[:parting])
    try:
        for graph in among_files, among_siblings:
            graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return None


def main() -> int:
    root = Path(__file__).parent.parent
    crates = [lib.parent for pattern in ("", "*/", "bindings/*/") for lib in root.glob(pattern + "src/lib.rs")]
    cycles = [(crate, cycle) for crate in crates if (cycle := cycle_in(crate))]
    for crate, cycle in cycles:
        print(f"{crate.relative_to(root)}: {' -> '.join('::'.join(module) or 'crate' for module in cycle)}")
    return int(bool(cycles))


if __name__ == "__main__":
    sys.exit(main())
