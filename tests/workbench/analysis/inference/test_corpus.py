"""Inference on compiled programs, with the field definitions taken away."""

import csv

import pytest
from support.sweeps import database_without_fields, write_table

from workbench.api.inference import infer

# From the public register maps: the input's width, channels and plane stride, as (address, lowest bit).
TRUE_PLACES = {
    "h13": {"width": (0x0, 0), "channels": (0xC, 0), "plane_stride": (0x13810, 6)},
    "h14": {"width": (0x0, 0), "channels": (0xC, 0), "plane_stride": (0x111C, 6)},
    "h15": {"width": (0x0, 0), "channels": (0xC, 0), "plane_stride": (0x4D1C, 6)},
    "h16": {"width": (0x4, 0), "channels": (0xC, 0), "plane_stride": (0x4D1C, 6)},
    "h17": {"width": (0x4, 0), "channels": (0xC, 0), "plane_stride": (0x4D1C, 6)},
    "h18": {"width": (0x4, 0), "channels": (0xC, 0), "plane_stride": (0x4D24, 6)},
}


def element_wise(corpus, kinds=("/binary_", "/unary_")):
    rows = []
    with open(corpus / "programs.csv") as file:
        for program in csv.DictReader(file):
            if any(kind in program["file"] for kind in kinds):
                shape, strides = program["tensors"].split()[0].split(":")
                _, channels, height, width = shape.split("x")
                labels = {"width": width, "height": height, "channels": channels, "plane_stride": strides.split(",")[1]}
                rows.append({"file": corpus / program["file"], "chip": program["chip"], **labels})
    return rows


@pytest.mark.parametrize("kinds", [("/binary_", "/unary_"), pytest.param(("/binary_",), marks=pytest.mark.slow)])
def test_true_places_are_among_the_best_and_ties_are_reported(corpus, tmp_path, kinds):
    table = write_table(tmp_path, element_wise(corpus, kinds))
    found = infer(table, database_without_fields(tmp_path / "bare"))
    assert set(found.database) == {"new"}
    for chip, places in TRUE_PLACES.items():
        for label, place in places.items():
            best = found[(found.chip == chip) & (found.label == label) & (found.tier == 1)]
            assert place in zip(best.addr, best.lsb, strict=True), (chip, label)
            assert 1 < len(best) <= 5 and best.ties.min() > 0
    assert all("keeps height" in text for text in found.experiment[found.label == "width"])
    named = infer(table)
    assert named.drop(columns=["database", "field", "detail"]).equals(
        found.drop(columns=["database", "field", "detail"])
    )
    assert "clashes" not in set(named.database)


def test_fields_of_one_generation_are_found_on_the_others(corpus, tmp_path):
    rows = [{"file": row["file"], "chip": row["chip"]} for row in element_wise(corpus)]
    found = infer(write_table(tmp_path, rows), from_chip="h16", labels=["tile_src.plane_stride"])
    first = found.groupby("chip").first()
    assert {chip: (row.addr, row.lsb) for chip, row in first.iterrows()} == {
        chip: places["plane_stride"] for chip, places in TRUE_PLACES.items() if chip != "h16"
    }


@pytest.mark.slow
def test_the_generations_bear_each_other_out(corpus, tmp_path):
    rows = [{"file": row["file"], "chip": row["chip"]} for row in element_wise(corpus)]
    found = infer(write_table(tmp_path, rows), from_chip="h14")
    first = found.groupby(["label", "chip"]).first().reset_index()
    assert len(first) > 60 and list(first.field) == list(first.label) and "clashes" not in set(found.database)
