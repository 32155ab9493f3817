"""Reads that only one run has, but that belong to a wait.

Folding works on one run at a time, so it leaves some of a wait's reads behind where another event splits the wait.
Once the runs are paired, those reads can be recognised.
"""

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.diffing.align import mix, positions_in
from workbench.analysis.diffing.polls import Polling
from workbench.analysis.diffing.tracks import Track

__all__ = ["belong_to_waits"]

_REACH = 8
"""How many paired steps on each side of a read are searched for the rest of its wait."""


def belong_to_waits(track: Track, lone: Numbers, paired: Numbers, is_read: Mask, polling: Polling) -> Mask:
    """Which lone reads are near a paired read of their wait, with no write between that both runs have."""
    place, key = track.place[lone], track.key[lone]
    tokens = mix(place, key)
    repeated, busy = (positions_in(tokens, among) >= 0 for among in (polling.repeated, polling.busy))
    found = np.zeros(len(lone), np.bool_)
    for direction in (1, -1):
        pair = np.searchsorted(paired, lone) - (direction < 0)
        searching = repeated & (positions_in(tokens, polling.unshared) < 0)
        for _ in range(_REACH):
            searching &= (pair >= 0) & (pair < len(paired))
            step = paired[np.clip(pair, 0, len(paired) - 1)]
            rereads = track.place[step] == place
            found |= searching & rereads & ((track.key[step] == key) | (busy & (direction > 0)))
            searching &= is_read[track.place[step]] & ~rereads
            pair = pair + direction
    return found
