"""Putting edited tasks back into their stream. All other bytes stay, though a task that grows moves those behind it."""

from bisect import bisect_right
from collections.abc import Mapping

from captures.errors import InputError
from decoders.ane.framing import Frame, Task
from decoders.ane.task_fields import task_words
from decoders.ane.task_set import TaskSet

__all__ = ["EditedStream"]


class EditedStream:
    """The bytes of one stream, up to the end of its last task, with some tasks replaced."""

    def __init__(self, tasks: TaskSet, edited: Mapping[int, Task]) -> None:
        self._tasks, self._edited = tasks, edited
        self._old = list(map(Frame, tasks.offsets.tolist(), tasks.sizes.tolist()))
        self.is_resized = any(task.size != self._old[number].size for number, task in edited.items())
        self.frames = self._laid_out() if self.is_resized else self._old
        self.data = self._rebuilt() if self.is_resized else self._overwritten()

    def _overwritten(self) -> bytes:
        data = bytearray(self._tasks.data)
        for number, task in self._edited.items():
            offset, size = self._old[number]
            data[offset : offset + size] = self._tasks.framing.build_task(task)
        return bytes(data)

    def _laid_out(self) -> list[Frame]:
        framing, data = self._tasks.framing, self._tasks.data
        frames, shift, old_end, end = [], 0, 0, 0
        for number, (offset, size) in enumerate(self._old):
            if offset < old_end or (number and any(data[old_end:offset])):
                raise InputError(f"task {number} doesn't follow the one before after plain padding, so none can move")
            lacking = max(0, end - offset - shift)
            shift += lacking + -lacking % framing.alignment
            frames.append(Frame(offset + shift, self._edited[number].size if number in self._edited else size))
            old_end, end = offset + size, sum(frames[-1])
        return frames

    def _rebuilt(self) -> bytes:
        framing, old = self._tasks.framing, self._tasks.data
        data = bytearray(old[: self._old[0].offset])
        for number, frame in enumerate(self.frames):
            if frame.size > framing.largest_task:
                raise InputError(f"task {number} would have {frame.size} bytes; the most is {framing.largest_task}")
        for number, (frame, following) in enumerate(zip(self.frames, [*self.frames[1:], None], strict=True)):
            task = self._edited.get(number) or self._tasks.task(number)
            data += bytes(frame.offset - len(data)) + framing.build_task(framing.positioned(task, following))
        return bytes(data)

    def moved(self, offset: int) -> int:
        """Where the word that lay at an offset of the stream now lies."""
        number = bisect_right(self._old, offset, key=lambda frame: frame.offset) - 1
        inside = offset - self._old[number].offset
        if number in self._edited:
            before, after = (
                task_words(self._tasks.framing, t) for t in (self._tasks.task(number), self._edited[number])
            )
            # A record is added only for a register that had none, so each write keeps its rank among its register's.
            for word in before:
                if word.offset == inside:
                    old, new = ([w.offset for w in words if w[:2] == word[:2]] for words in (before, after))
                    return self.frames[number].offset + new[old.index(inside)]
            raise InputError(f"a relocation names offset {offset:#x} of the tasks, which holds no register's value")
        return self.frames[number].offset + inside
