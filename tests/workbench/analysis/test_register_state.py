import random

import pytest
from support.traces import mark, read, run_of, write

from captures import store
from workbench.analysis.register_state import register_state


@pytest.mark.parametrize("seq", [0, 1, 49, 50, 299, 1000])
def test_the_state_is_what_a_replay_gives(seq, monkeypatch):
    monkeypatch.setattr(store, "GROUP_ROWS", 50)
    rng = random.Random(1)
    events = [mark("start")] + [
        rng.choice((read, write))(4 * rng.randrange(40), rng.getrandbits(64)) for _ in range(299)
    ]
    replayed = {(e["offset"], e["kind"]): (at, e["value"], 4) for at, e in enumerate(events[: seq + 1]) if at}
    states = register_state(run_of(events), seq)
    found = {(state.target.offset, kind): getattr(state, kind) for state in states for kind in ("read", "write")}
    assert {key: access for key, access in found.items() if access} == replayed
