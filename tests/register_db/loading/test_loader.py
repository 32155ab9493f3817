"""Loading, checking and layering."""

import pytest
from support.findings import BASE, beside, over, spot
from support.svd import SVD

import register_db
from register_db import Database, DatabaseError
from register_db.files.outlines import outline_of
from register_db.loading import builder, folders


def field(place, keys="", name="core.x", status="reported"):
    return f'[field.{name}]\n{keys}\nat = [{{ {place}, status = "{status}" }}]\n'


AT = 'chips = "g1", addr = 0x104, bits = "3:0"'
FAULTS = [
    (field('addr = 0x100, bits = "2:1"'), "field core.x", "overlap core.mode"),
    (field('chips = "s2", addr = 0x100, bits = "1"'), "field core.x", "on s2"),
    (field('chips = "g2", addr = 0xf0, bits = "0", count = 8, stride = 4'), "field core.x", "of 0x100 overlap"),
    (field('addr = 0x4, bits = "39:32"', name="uart.x"), "field uart.x", "overlap uart.enable"),
    (field('addr = 0x104, bits = "32:0"'), "field core.x", "don't fit a word of 32 bits"),
    (field('addr = 0x104, bits = "0:3"'), "field core.x", "HIGH:LOW"),
    (field('addr = 0x105, bits = "0"'), "field core.x", "multiples of 4"),
    (field('addr = -4, bits = "0"'), "field core.x", "addr must be from 0"),
    (field('addr = "0x104", bits = "0"'), "field core.x", "addr must be an integer"),
    (field("addr = 0x104"), "field core.x", "bits is missing"),
    (field('addr = 0x200, bits = "0"'), "field core.x", "outside block core (0x100 to 0x1ff)"),
    (field('addr = 0x1fc, bits = "0", count = 2, stride = 4'), "field core.x", "0x200 is outside"),
    (field('addr = 0x100, bits = "0"', name="uart.x"), "field uart.x", "outside device uart"),
    (field('register = "uart.control", bits = "32"', name="uart.x"), "field uart.x", "don't fit the 32 bits"),
    (field('register = "uart.contol", bits = "1"', name="uart.x"), "field uart.x", "did you mean uart.control"),
    (field('register = "uart.control", bits = "1"'), "field core.x", "in space uart, not task"),
    (field(AT + ", count = 2"), "field core.x", "as many of each"),
    (field(AT + ", count = 99999999, stride = 4"), "field core.x", "may have 65536 elements"),
    (field(AT.replace("g1", "g9")), "field core.x", "unknown chip 'g9'"),
    (field(AT.replace("g1", "!g1")), "field core.x", "leaves no chip"),
    (field(AT, status="sure"), "field core.x", "status must be one of"),
    (field(AT, 'descripton = ""'), "field core.x", "did you mean description"),
    (field(AT, 'type = "flag"'), "field core.x", "takes 1 bits"),
    (field(AT, "scale = 0"), "field core.x", "positive"),
    (field(AT, "values = { a = 1 }"), "field core.x", "must be enum"),
    (field(AT, 'type = "enum"\nvalues = { a = 16 }'), "field core.x", "doesn't fit bits 3:0"),
    (field(AT, 'type = "enum"\nvalues = { a = 1, b = 1 }'), "field core.x", "same number"),
    (field(AT, 'sources = ["sen"]'), "field core.x", "unknown source"),
    (field(AT, 'basis = "hearsay"'), "field core.x", "basis must be one of"),
    (field(AT, 'aliases = ["core.mode"]'), "field core.x", "duplicate name"),
    (field(AT, name="core.mode"), "field core.mode", "also defined in base.toml"),
    (field(AT, name="core.Width"), "field core.Width", "snake case"),
    (field(AT, name="cor.x"), "field cor.x", "no [block.cor]"),
    (field(f'{AT}, status = "reported" }}, {{ addr = 0x108, bits = "0"'), "field core.x", "two places on g1"),
    ('[register.uart.x]\nat = [{ addr = 0xa, width = 2, status = "reported" }]', "register uart.x", "overlap"),
    ('[register.uart.x]\nat = [{ addr = 0, width = 3, status = "reported" }]', "register uart.x", "1, 2, 4 or 8"),
    ('[device.b]\nsize = 0x100\nat = [{ base = 0x1080, status = "reported" }]', "device b", "clashes with uart"),
    ('[device.b]\nat = [{ base = 0x8000, status = "reported" }]', "device b", "size is missing"),
    ("[device.task]", "device task", "taken"),
    ('[block.b]\nspace = "nowhere"', "block b", "space must be one of"),
]


@pytest.mark.parametrize(("text", "entry", "cause"), FAULTS)
def test_a_fault_names_its_file_entry_and_cause(text, entry, cause):
    with pytest.raises(DatabaseError) as refusal:
        beside(text)
    assert str(refusal.value).startswith(f"more.toml: {entry}: ")
    assert cause in refusal.value.cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a = [\n\n= 1", "line 3"), ("format = 2", "upgrade"), ("\n<<<<<<< HEAD\n=======\n", "line 2: a git merge")],
)
def test_a_fault_of_a_whole_file(text, cause):
    with pytest.raises(DatabaseError, match=f"more.toml: .*{cause}"):
        beside(text)


@pytest.mark.parametrize(
    "text",
    [
        field('addr = 0x100, bits = "2"'),
        field('chips = "g3", addr = 0x100, bits = "1:0"'),
        field('addr = 0x100, bits = "1:0"', status="rejected"),
    ],
)
def test_what_only_looks_like_an_overlap_loads(text):
    assert "core.x" in beside(text).fields


def test_every_fault_is_listed_not_only_the_first():
    files = {"a.toml": "= 1", "b.toml": field('addr = 0x100, bits = "0"'), "c.toml": field("addr = 0", name="core.y")}
    faults = Database([{"base.toml": BASE} | files], check=False).faults()
    assert sorted(fault.path for fault in faults) == ["a.toml", "b.toml", "c.toml"]


def test_a_layer_replaces_places_only_on_its_chips():
    db = over(field('chips = "g2", addr = 0x40, bits = "5:4"', name="core.mode"))
    assert [spot(db, "core.mode", chip) for chip in ("g1", "g2", "g3")] == [
        (0x100, "1:0", "reported"),
        (0x40, "5:4", "reported"),
        None,
    ]
    assert db.layout("task", "g2").fields["core.mode"].decode(0x10) == "on"
    assert db.layout("task", "g2").fields["core.mode"].place.sources == ()


def test_a_rejection_takes_away_only_the_spot_that_it_names():
    same = over(field('chips = "g1", addr = 0x100, bits = "1:0"', name="core.mode", status="rejected"))
    other = over(field('chips = "g1", addr = 0x104, bits = "1:0"', name="core.mode", status="rejected"))
    assert spot(same, "core.mode", "g1") is None
    assert spot(same, "core.mode", "g2") == spot(other, "core.mode", "g1") == (0x100, "1:0", "reported")


def test_a_layer_still_amends_a_field_that_was_renamed_below_it():
    db = over('[field.core.state]\nrenames = "core.mode"', '[field.core.mode]\ndescription = "Mine."')
    assert "core.mode" not in db.fields
    assert (db.field("core.mode").name, db.fields["core.state"].description) == ("core.state", "Mine.")


@pytest.mark.parametrize("text", ["all", "g1", "g1-g3 !s2", "s1 s3", "all !g1", "all !g1 s2", "all !s3", "g1 g3"])
def test_chips_are_described_as_they_were_selected(text):
    chips = over().chips
    assert chips.describe(chips.select(text)) == text


def test_a_basis_filter_keeps_only_what_rests_on_it():
    db = over()
    assert set(db.only("observation").fields) == {"core.mode"}
    assert db.only("observation").layout("uart", None).fields == {}
    assert set(db.layout("uart", None).fields) == {"uart.enable"}
    mixed = beside(field(AT, 'sources = ["seen", "taken_apart"]'))
    assert "core.x" not in mixed.only("observation").fields
    assert "core.x" in mixed.only("observation,disassembly").fields


def test_a_basis_filter_leaves_out_conditions_from_elsewhere():
    entry = '[applies.{0}]\nfields = ["core.mode"]\nwhen = "core.mode == 1"\nstatus = "reported"\nsources = ["{0}"]\n'
    db = beside(entry.format("seen") + entry.format("taken_apart"))
    assert set(db.applies) == {"seen", "taken_apart"}
    assert set(db.only("observation").applies) == {"seen"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "db.toml").write_bytes(BASE.replace("\n", "\r\n").encode(encoding))
    assert register_db.load_folders([tmp_path]).fields == over().fields


def test_the_cache_never_hides_an_edit_or_a_fault(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    long = BASE + "# A comment that makes the file long enough to be cached.\n" * 40
    (tmp_path / "db.toml").write_text(long)
    register_db.load_folders([tmp_path])
    kept = list((tmp_path / ".cache").rglob("*.json"))
    assert {path.parent.name for path in kept} == {"tables", "outlines", "sound", "sound-parts"}
    for path in kept:
        path.write_text("{")
    (tmp_path / "db.toml").rename(tmp_path / "other.toml")
    assert register_db.load_folders([tmp_path]).fields == over().fields
    (tmp_path / "other.toml").write_text(long + field('addr = 0x100, bits = "0"'))
    for _ in range(2):
        with pytest.raises(DatabaseError, match="overlap"):
            register_db.load_folders([tmp_path])


def test_an_edited_cache_is_not_believed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    (tmp_path / "db.toml").write_text(BASE + "# Long enough to be cached, and not seen before.\n" * 40)
    register_db.load_folders([tmp_path])
    [path] = tmp_path.glob(".cache/*/tables/*.json")
    kept = path.read_text()
    assert '"mode"' in kept
    path.write_text(kept.replace('"mode"', '"wrong"'))
    (tmp_path / "db.toml").rename(tmp_path / "other.toml")
    assert register_db.load_folders([tmp_path]).fields == over().fields
    assert path.read_text() == kept


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert "core.mode" in beside("# Not seen before.\n" * 100).fields


def test_only_the_space_that_is_edited_is_read(editor, tmp_path):
    (tmp_path / "tiny.svd").write_text(SVD)
    editor.import_svd(tmp_path / "tiny.svd")
    for memory in (outline_of, builder._shared_partition, folders._from_texts):
        memory.cache_clear()  # as in a new process
    db = editor.promote("timer0.extra", addr=0, bits="31", why="Seen.").db
    assert db.built.partitions["timer0"].built and not db.built.partitions["timer1"].built
    assert not db.built.partitions["pe"].built


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ("[block.core]\nat = [{ addr = 0x108, size = 4 }]", "outside block core"),
        (
            '[block.other]\nspace = "task"\n[field.other.x]\nat = [{ addr = 0x100, bits = "0", status = "reported" }]',
            "overlap",
        ),
        ('[block.other]\nspace = "uart"\n[field.other.x]\naliases = ["core.mode"]', "alias core.mode is taken"),
    ],
)
def test_what_was_sound_is_checked_again_when_its_surroundings_change(change, fault):
    over()
    with pytest.raises(DatabaseError, match=fault):
        over(change)
