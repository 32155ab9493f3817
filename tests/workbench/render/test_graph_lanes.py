from workbench.render.graph_lanes import Lanes


def drawn(inputs, **options):
    lanes = Lanes(inputs, **options)
    return [lanes.draw(row).rstrip() for row in range(len(inputs))]


def test_a_branch_and_its_join():
    inputs = [[], [0], [1], [2, 0]]
    assert drawn(inputs) == ["○", "├─●", "│ ●", "●─╯"]
    assert drawn(inputs, is_ascii=True) == ["o", "+-*", "| *", "*-'"]


def test_an_edge_passes_behind_a_lane_that_it_does_not_read():
    assert drawn([[], [], [0], [0, 1, 2]]) == ["○", "│ ○", "├─│─●", "●─┴─╯"]


def test_lanes_past_the_twelfth_are_marked():
    rows = drawn([*[[]] * 14, range(14)])
    assert max(map(len, rows)) == 25
    assert [row.endswith(">") for row in rows] == [False] * 12 + [True] * 3
