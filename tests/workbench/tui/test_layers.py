import onnx
from support.runnable import SCRATCH, SIGMOID, A, activation, convolution, l2, save, task
from support.tui import using

X = (4, 4, 4)
TASKS = [
    activation("h16", X, result=l2(0)),
    convolution(X, (2, 4, 4), src=l2(0), result=(SCRATCH, 512), offset=128),
    convolution(X, (2, 4, 4), src=l2(0), result=SCRATCH, offset=192),
    task("binary", X, src=SCRATCH, src2=l2(0), pe__op="add"),
]


async def test_from_the_graph_to_a_layers_weights_table_and_tasks(tmp_path):
    async with using(save(tmp_path / "a.hwx", "h16", TASKS, SIGMOID + bytes(128)), db=None, size=(100, 40)) as user:
        await user.press("8")
        assert [row.split()[:3] for row in user.rows] == [
            ["○", "0", "activation"],
            ["├─●", "1", "conv"],
            ["●─╯", "2", "add"],
        ]
        assert "sigmoid (error" in user.screen
        assert f"slot {A}" in user.row
        await user.press("c")
        assert "all zeros" in user.screen
        assert "3 layers: 256 MACs" in user.screen
        await user.press("tab", "j", "enter")
        assert (user.view.title, user.row.split()[0]) == ("Tasks", "2")
        await user.press("backspace")
        await user.answer("f", "op == add")
        assert len(user.view.table) == 1
        await user.answer("e", "add.onnx")
        assert [node.op_type for node in onnx.load("add.onnx").graph.node] == ["Add"]
        await user.press("i", "enter")
        assert (user.view.title, user.row.split()[0]) == ("Tasks", "1")
