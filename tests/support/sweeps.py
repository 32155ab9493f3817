"""Sweeps of programs and logs with fields planted by plain arithmetic, among unrelated bits."""

import csv
import random
import shutil
import struct
import tomllib

import register_db
from decoders.ane.task_builder import make_stream, make_task
from register_db.loading.database import SHIPPED

FREE = 0x5A00
"""The start of some H16 registers that have no name."""

PLANTED = {
    # label: address, lsb, relation
    "width": (FREE, 3, "direct"),
    "count": (FREE + 4, 9, "less one"),
    "stride": (FREE + 8, 11, "scaled"),
    "tile": (FREE + 12, 21, "log2"),
    "gain": (FREE + 16, 16, "fp16"),
    "offset": (FREE + 20, 0, "fp32"),
    "rows*cols": (FREE + 24, 5, "product"),
    "mode": (FREE + 28, 13, "named values"),
    "length": (FREE + 32, 16, "scaled less one"),
    "pixels": (FREE + 36, 2, "scaled"),
    "shift": (FREE + 40, 4, "direct"),
    "bias_on": (FREE + 44, 30, "direct"),
}
MODES = {"add": 5, "mul": 0, "max": 3, "min": 6}


def write_program(path, tasks, chip="h16"):
    """A bare stream whose tasks write these words by address."""
    db = register_db.load()
    path.write_bytes(make_stream(db, chip, [make_task(db, chip, {}, words) for words in tasks]).data)
    return path.name


def write_log(path, accesses):
    """An m1n1 log of (R or W, offset, value) on a device that the database lacks."""
    path.write_text(
        "".join(
            f"[cpu0] [0xfffffe0001234560] MMIO: {kind}.4   {0x5_0000_0000 + offset:#x} (widget, offset {offset:#x}) "
            f"= {value:#x}\n"
            for kind, offset, value in accesses
        )
    )
    return path.name


def write_table(folder, rows, name="labels.csv"):
    with open(folder / name, "w", newline="") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    return folder / name


def sweep(folder, seed, count=24, chip="h16"):
    """Programs with every field of `PLANTED` between random bits, and their rows. `unused` is encoded nowhere."""
    rng, rows = random.Random(seed), []
    modes, flags, tiles = (
        rng.sample([cycle[at % len(cycle)] for at in range(count)], count)
        for cycle in (list(MODES), [0, 1], [1, 2, 4, 8, 16, 32])
    )
    for number in range(count):
        row = {
            "width": rng.randrange(1, 4000),
            "count": rng.randrange(1, 200),
            "stride": 64 * rng.randrange(1, 900),
            "tile": tiles[number],
            "gain": round(rng.uniform(-4, 4), 2),
            "offset": round(rng.uniform(-100, 100), 3),
            "rows": rng.randrange(1, 60),
            "cols": rng.randrange(1, 60),
            "mode": modes[number],
            "length": 4 * rng.randrange(1, 500),
            "pixels": rng.randrange(1, 300),
            "shift": rng.randrange(-100, 100),
            "bias_on": flags[number],
            "unused": rng.choice([1, 2, 3, 5]),
        }
        fields = {
            "width": (row["width"], 12),
            "count": (row["count"] - 1, 8),
            "stride": (row["stride"] // 64, 10),
            "tile": (row["tile"].bit_length() - 1, 3),
            "gain": (int.from_bytes(struct.pack("<e", row["gain"]), "little"), 16),
            "offset": (int.from_bytes(struct.pack("<f", row["offset"]), "little"), 32),
            "rows*cols": (row["rows"] * row["cols"], 12),
            "mode": (MODES[row["mode"]], 3),
            "length": (row["length"] // 4 - 1, 9),
            "pixels": (3 * row["pixels"], 10),
            "shift": (row["shift"] % 256, 8),
            "bias_on": (row["bias_on"], 1),
        }
        words = {FREE + 64 + 4 * at: rng.getrandbits(32) for at in range(20)}
        for label, (raw, width) in fields.items():
            addr, lsb, _ = PLANTED[label]
            words[addr] = rng.getrandbits(32) & ~((1 << width) - 1 << lsb) | raw << lsb
        rows.append({"file": write_program(folder / f"{number}.bin", [words], chip), "chip": chip, **row})
    return rows


def shuffled(rows, seed):
    """The rows with each label's values dealt out afresh."""
    rng = random.Random(seed)
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    for key in [key for key in columns if key not in ("file", "chip")]:
        rng.shuffle(columns[key])
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def database_without_fields(folder):
    """The shipped chips and task blocks alone."""
    folder.mkdir()
    shutil.copy(SHIPPED / "chips.toml", folder)
    shutil.copy(SHIPPED / "sources.toml", folder)
    shutil.copy(SHIPPED / "task" / "sources.toml", folder / "task_sources.toml")
    lines = []
    for file in (SHIPPED / "task").glob("*.toml"):
        for name, block in tomllib.loads(file.read_text()).get("block", {}).items():
            spans = [
                f'{{ chips = "{at["chips"]}", addr = {at["addr"]}, size = {at["size"]} }}' for at in block.get("at", [])
            ]
            lines += [f"[block.{name}]", f'space = "{block["space"]}"', 'description = "A block."']
            lines += [f"at = [{', '.join(spans)}]"] * bool(spans)
    (folder / "blocks.toml").write_text("\n".join(lines))
    return register_db.load_folders([folder])
