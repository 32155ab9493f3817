"""The fields and unnamed bits of an access in words, with all that doesn't depend on its value worked out once."""

from functools import lru_cache, partial

from decoders.messages.text import format_fields
from decoders.mmio.address_map import Target
from decoders.words import WordField, bit_runs, short_name
from workbench.core.text import printable
from workbench.render.memo import Memo

__all__ = ["AccessDetails", "access_details"]

_ANY_VALUE = (1 << 64) - 1


class AccessDetails:
    """For the accesses of one width to a target that has fields there. Its texts are safe to print."""

    def __init__(self, target: Target, width: int | None) -> None:
        self._blank = blank = target.word(0, width)
        # A power register's fields are named after it, which the line has said already.
        own = f" {short_name(target.register).partition('[')[0].rstrip('?')}_" if target.register else " "
        self._fields = [(field.mask, Memo(partial(_field_text, _label(field, own), field))) for field in blank.fields]
        self._gaps = [(1 << width) - 1 << lsb for lsb, width in bit_runs(~blank.named & _ANY_VALUE)]
        self._range_names = Memo(self._range_name)
        self._whole = blank.fields[0] if [field.placed.name for field in blank.fields] == [target.label] else None

    def __call__(self, value: int) -> tuple[str, str]:
        """A value's fields, and its bits that have no name. Both are empty if they would only repeat it."""
        if (whole := self._whole) and whole.placed.decode(whole.own_word(value)) == value:
            return "", ""
        unknown = ""
        for gap in self._gaps:
            if inside := value & gap:
                lowest = inside & -inside
                unknown += f" {self._range_names[lowest | 1 << inside.bit_length() - 1]}={inside // lowest:#x}"
        return " ".join([texts[value & mask] for mask, texts in self._fields]), unknown[1:]

    def _range_name(self, ends: int) -> str:
        return printable(next(self._blank._replace(value=ends).unknown_ranges()))


def _label(field: WordField, own: str) -> str:
    name = format_fields([(field.placed, "")], indexed=False)
    return printable(f" {name}".replace(own, " ").lstrip())


def _field_text(label: str, field: WordField, bits: int) -> str:
    text = field.placed.format(field.placed.decode(field.own_word(bits)))
    return label + (text if text.isalnum() else printable(text))


@lru_cache(maxsize=4096)
def access_details(target: Target, width: int | None) -> AccessDetails | None:
    """None if the access has no fields."""
    return AccessDetails(target, width) if target.fields(width) else None
