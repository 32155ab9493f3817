"""The user's QEMU command line, with tracing added. Rests on QEMU's options -trace, -D, -d and -msg."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

from captures.errors import InputError

__all__ = ["QemuCommand"]

_PROBE_SECONDS = 20
# A doubled comma stands for a comma inside a value.
_PROPERTY = re.compile(r"(?:[^,]|,,)+")
_SECRET = re.compile(r"((?:^|,)(?:data|password)=)(?:[^,]|,,)*|(\"(?:data|password)\"\s*:\s*)\"(?:[^\"\\]|\\.)*\"")


class QemuCommand:
    """A command that starts QEMU, perhaps behind a wrapper such as `sudo` or `taskset`."""

    def __init__(self, words: Sequence[str]) -> None:
        if not words:
            raise InputError("give QEMU's command line after --, as in `-- qemu-system-aarch64 -M virt ...`")
        self.words = list(words)
        self.log_file: str | None = None
        """Where the user wants QEMU's own log."""
        self.program = self.words[: _program_length(self.words)]
        self._options: list[str] = []
        self._traces: list[str] = []
        self._messages = ["timestamp=on"]
        rest = iter(self.words[len(self.program) :])
        for word in rest:
            option = word[1:] if word.startswith("--") else word
            if option == "-daemonize":
                raise InputError("-daemonize would leave nothing to wait for; run `mmio record` in the background")
            if option not in ("-D", "-trace", "-msg"):
                self._options.append(word)
            elif (value := next(rest, None)) is None:
                raise InputError(f"QEMU's {word} needs a value")
            else:
                self._take(option, value)

    def arguments(self, points: Iterable[str], log: str | None, added: Sequence[str] = ()) -> list[str]:
        """The command that logs these trace points to `log`, or else to standard error.

        The user's trace points come last, so they can switch ours off.
        """
        traces = [word for trace in (*points, *self._traces) for word in ("-trace", trace)]
        logging = ["-msg", ",".join(self._messages), *(["-D", log] if log else [])]
        return [*self.program, *self._options, *added, *traces, *logging]

    def values(self, *options: str) -> list[str]:
        """What the user gave these options."""
        return [value for word, value in pairwise(self._options) if word in options or word[1:] in options]

    def properties(self, *options: str) -> list[str]:
        """The parts of those values, between commas."""
        return [part for value in self.values(*options) for part in _PROPERTY.findall(value)]

    def switches_off(self, point: str) -> bool:
        """Whether the last of the user's patterns that matches a trace point is one with a minus."""
        matching = [pattern for pattern in self._patterns() if fnmatchcase(point, pattern.removeprefix("-"))]
        return bool(matching) and matching[-1].startswith("-")

    def trace_points(self) -> list[str]:
        """Ask this QEMU for the trace points that it has."""
        return self.ask("-trace", "help").split()

    def version(self) -> str:
        """Ask this QEMU for its version."""
        return self.ask("--version").partition("\n")[0].strip()

    def logs_any_of(self, points: Sequence[str]) -> bool:
        """Whether the user's own options put debug output, or one of these trace points, into the log."""
        return not {"-d", "--d"}.isdisjoint(self._options) or any(
            pattern.startswith("events=") or any(fnmatchcase(point, pattern) for point in points)
            for pattern in self._patterns()
        )

    def without_secrets(self) -> list[str]:
        """The user's words, fit to be kept in a capture that others will see."""
        return [_SECRET.sub(lambda found: f"{found[1] or found[2]}***", word) for word in self.words]

    def _patterns(self) -> list[str]:
        return [part.removeprefix("enable=") for trace in self._traces for part in _PROPERTY.findall(trace)]

    def _take(self, option: str, value: str) -> None:
        if option == "-D":
            self.log_file = value
        elif option == "-msg":
            # QEMU takes its last -msg alone, and in that the last of each property.
            self._messages.append(value)
        else:
            kept = []
            for part in _PROPERTY.findall(value):
                if part.startswith("file="):
                    self.log_file = part.removeprefix("file=").replace(",,", ",")
                else:
                    kept.append(part)
            self._traces += [",".join(kept)] if kept else []

    def ask(self, *question: str, typed: str = "") -> str:
        """What this QEMU prints when it is run with other options."""
        asked = [*self.program, *question]
        try:
            answer = subprocess.run(asked, input=typed.encode(), capture_output=True, timeout=_PROBE_SECONDS)
        except FileNotFoundError:
            raise InputError("not found; install QEMU, or give its path", asked[0]) from None
        except subprocess.TimeoutExpired:
            cause = f"no answer within {_PROBE_SECONDS} seconds; a wrapper must pass its arguments on to QEMU"
            raise InputError(cause, " ".join(asked)) from None
        if answer.returncode and (typed or not answer.stdout):
            said = answer.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
            raise InputError(f"failed with status {answer.returncode}{said and ': '}{said}", " ".join(asked))
        return answer.stdout.decode(errors="replace")


def _program_length(words: Sequence[str]) -> int:
    """How many words name the program: up to QEMU's own name, or else up to the first option."""
    first_option = next((at for at, word in enumerate(words) if at and word.startswith("-")), len(words))
    for at, word in enumerate(words):
        name = os.path.basename(word)
        # Behind an option, a name like qemu-disk.img is more likely that option's value.
        if re.fullmatch(r"qemu-(system-\w+|kvm)", name) and (at < first_option or "qemu" not in words[0]):
            return at + 1
    return first_option
