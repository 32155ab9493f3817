import bz2
import csv
import gzip
import io
import lzma
import random
import re
import tarfile

import pyarrow as pa
import pytest
from support.logs import ACCESSES, SAMPLES, read, read_sample

from captures.errors import InputError
from captures.events import CaptureInfo
from captures.text import is_log
from tracers.logs import read_log, reading, source

M1N1 = SAMPLES["m1n1"].encode()
PACKERS = {
    "gzip": gzip.compress,
    "xz": lzma.compress,
    "bzip2": bz2.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def on_each_line(template):
    return lambda text: "".join(template.format(line) + "\n" for line in text.splitlines()).encode()


SAVINGS = {
    "plain": str.encode,
    **{name: lambda text, pack=pack: pack(text.encode()) for name, pack in PACKERS.items()},
    **{f"two {name}": lambda t, p=pack: p(t[:50].encode()) + p(t[50:].encode()) for name, pack in PACKERS.items()},
    **{
        name: lambda t, name=name: t.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
    **{repr(end): lambda text, end=end: text.replace("\n", end).encode() for end in ("\r\n", "\r\r\n", "\r")},
    "utf-16 in gzip": lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-16")),
    "colour": lambda text: re.sub(r"0x\w+", "\x1b[1;32m\\g<0>\x1b[0m\x1b[K", text).encode(),
    "hash": on_each_line("    # {}"),
    "slashes": on_each_line("\t// {}"),
    "quoted": on_each_line("> > {}"),
    "indented": on_each_line("    {}  "),
    "spaces collapsed": lambda text: re.sub(" +", " ", text).encode(),
    "spaces widened": lambda text: text.replace(" ", " \t").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "invalid bytes": lambda text: b"boot \xff\xfe\x80\0\n" + text.encode() + b"\xc3\n",
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_log_as_people_save_it(name, saving):
    data = SAVINGS[saving](SAMPLES[name])
    log = read_sample(name, data)
    assert is_log(data)
    assert (log.info.source, log.accesses, log.notices) == (name, ACCESSES, "")


@pytest.mark.parametrize("name", SAMPLES)
def test_notes_are_kept(name):
    log = read_sample(name, SAMPLES[name].encode()[:-1] + " // café on\n".encode("cp1252"))
    assert (log.accesses, log.events[-1]["note"]) == (ACCESSES, "café on")


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stray_byte_leaves_the_rest_of_its_line_alone(name):
    log = read_sample(name, SAMPLES[name].encode()[:-1] + " // café 5".encode() + b"\xb5s\n")
    assert (log.accesses, log.events[-1]["note"]) == (ACCESSES, "café 5\xb5s")


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES.keys() - {"table"})
def test_megabytes_of_boot_output_first(name):
    log = read_sample(
        name, "IRQ: timer: 3\n" * (name != "m1n1") + "AppleARMPlatform: {start} 0x1f\n" * 200_000 + SAMPLES[name]
    )
    assert (log.info.source, log.accesses) == (name, ACCESSES)
    assert log.events[-1]["line"] > 200_006


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_no_cut_gives_a_wrong_value_without_a_flag(name):
    text = SAMPLES[name]
    for end in range(text.rindex("\n", 0, -1) + 1, len(text)):
        log = read_sample(name, text[:end])
        sure = [access for access, event in zip(log.accesses, log.events, strict=True) if not event.get("flags")]
        assert sure == ACCESSES[: len(sure)], text[:end]
        assert len(sure) >= len(ACCESSES) - 1


@pytest.mark.parametrize("title", ["", "dump of addr and value\n", "addr value\n", "cpu addr value\n"])
def test_a_log_is_not_taken_for_a_table(title):
    log = read(title + SAMPLES["qemu"].replace("12642@", "") * 400)
    assert (log.info.source, log.notices) == ("qemu", "")


def test_two_formats_in_one_file_are_told():
    log = read(SAMPLES["m1n1"] * 2 + SAMPLES["qemu"])
    assert "read as m1n1; its qemu events are counted as other lines" in log.notices


@pytest.mark.parametrize("text", ["", "\n\n", "Dear diary\n"])
def test_no_events_is_a_warning(text):
    assert "no events were found" in read(text).notices


@pytest.mark.slow
@pytest.mark.parametrize("packer", ["gzip", "xz", "zstd"])
def test_cut_compression_is_refused_or_read_in_part(packer):
    rng = random.Random(1)
    values = [rng.getrandbits(32) for _ in range(20_000)]
    data = PACKERS[packer]("".join(f"MMIO: W.4 0x10 = {value:#010x}\n" for value in values).encode())[:-9000]
    with pytest.raises(InputError, match=f"{packer} data is damaged or cut short.*--partial"):
        read(data)
    log = read(data, partial=True)
    assert [event["value"] for event in log.events[:10_000]] == values[:10_000]
    assert "cut short" in log.notices


def test_binary_data_is_no_log():
    program = bytes.fromhex("cefaefbe") + bytes(4000)
    assert not any(map(is_log, (program, bytes(100), random.Random(0).randbytes(5000))))
    with pytest.raises(InputError, match=r"binary data in gzip.*decompress it first"):
        read(gzip.compress(program))
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("trace.log"))
    with pytest.raises(InputError, match="an archive"):
        read(archive.getvalue())


@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_the_limit_of_a_line(ending):
    assert read(M1N1 + b"x" * source.MAX_LINE_BYTES + ending).accesses == ACCESSES
    with pytest.raises(InputError, match="line 8: longer than the limit of 1,048,576 bytes"):
        read(M1N1 + b"x" * (source.MAX_LINE_BYTES + 1) + ending)


def test_the_limits_of_size(monkeypatch):
    monkeypatch.setattr(source, "MAX_TEXT_BYTES", 10_000)
    with pytest.raises(InputError, match="more than the limit of 10,000 bytes"):
        read(gzip.compress(M1N1 * 100))
    monkeypatch.setattr(source, "CHUNK_BYTES", 400)
    monkeypatch.setattr(reading, "MAX_PREAMBLE_BYTES", 1000)
    with pytest.raises(InputError, match="no event in its first 1,000 bytes"):
        read("boot\n" * 1000)


def test_progress_reaches_the_size_and_can_cancel(tmp_path):
    path = tmp_path / "trace.log.gz"
    path.write_bytes(gzip.compress(M1N1))
    calls = []
    list(read_log(path, CaptureInfo(), progress=lambda *call: calls.append(call)))
    assert calls[-1] == (path.stat().st_size,) * 2
    with pytest.raises(ZeroDivisionError):
        list(read_log(path, CaptureInfo(), progress=lambda *_: 1 / 0))


def test_another_package_adds_a_reader(tmp_path, monkeypatch):
    (tmp_path / "poke_reader.py").write_text(
        "import re\nfrom tracers.logs import LineReader, digits\n"
        "class Poke(LineReader):\n    name = 'poke'\n    keywords = ('poke',)\n"
        "    def parse(self, line):\n        if m := re.search('poke ([0-9a-f]+) ([0-9]+)', line):\n"
        "            return {'kind': 'write', 'addr': digits(m, 1), 'value': digits(m, 2, 10)}\n"
    )
    (tmp_path / "poke-1.dist-info").mkdir()
    (tmp_path / "poke-1.dist-info" / "METADATA").write_text("Name: poke\nVersion: 1\n")
    (tmp_path / "poke-1.dist-info" / "entry_points.txt").write_text(
        "[mmio_workbench.readers]\npoke = poke_reader:Poke\nbroken = poke_reader:Missing\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    log = read("poke 1f 10\npoke 2a 11\n")
    assert (log.info.source, log.accesses) == ("poke", [("write", None, 0x1F, 10), ("write", None, 0x2A, 11)])
    assert "the reader broken (poke_reader:Missing) could not be loaded" in log.notices


@pytest.mark.slow
def test_every_real_trace_gives_its_listed_counts(corpus):
    rows = list(csv.DictReader((corpus / "traces.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        info = CaptureInfo()
        kinds = [kind for batch in read_log(corpus / row["file"], info) for kind in batch["kind"].to_pylist()]
        assert (kinds.count("read"), kinds.count("write")) == (int(row["reads"]), int(row["writes"])), row["file"]
        assert info.details["account"]["unreadable"] == ("cut-short" in row["file"])
        assert bool(info.notices) == any(word in row["what"] for word in ("overflowed", "cut", "empty")), info.notices
        assert bool(info.details["account"]["lost_events"]) == ("overflowed" in row["what"])
