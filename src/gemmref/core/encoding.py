"""How an operand's values are held in memory. The inputs, the reference, the case id and the guards all go by it."""

from typing import Any, Self

import msgspec

from gemmref.core.dtypes import FLOATS, DType
from gemmref.core.quantised import BLOCK_FORMATS, BlockFormat

PIXEL = 4  # elements in an RGBA pixel


class Encoding(msgspec.Struct, frozen=True):
    dtype: DType | None = None  # where it is not the problem's
    split: bool = False  # quantised, with the codes in one buffer and the scales in another
    surplus: int = 0  # elements after each stored row that may be read. They hold NaN
    blocks: tuple[int, ...] = ()  # ACL's reshaped layout: m0 or n0, k0, v0 or h0, interleave, transpose
    image: bool = False  # an RGBA image of the stored rows, batch below batch

    def __post_init__(self) -> None:
        if self.dtype is not None and not isinstance(self.dtype, DType):
            msgspec.structs.force_setattr(self, "dtype", DType.parse(self.dtype))

    @property
    def block_format(self) -> BlockFormat | None:
        return BLOCK_FORMATS.get(self.dtype)

    @property
    def step(self) -> int:
        """Rows start at multiples of so many elements."""
        return self.block_format.size if self.block_format else PIXEL if self.image else 1

    def __str__(self) -> str:
        """Such as `q4_0+split` or `blocks.4.4.2.1.1+image`."""
        words = [self.dtype or "", "split" * self.split, f"surplus.{self.surplus}" * bool(self.surplus)]
        words += [".".join(map(str, ("blocks", *self.blocks))) * bool(self.blocks), "image" * self.image]
        return "+".join(filter(None, words))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        fields: dict[str, Any] = {}
        for name, *numbers in (word.split(".") for word in text.split("+")):
            if name in ("split", "image"):
                fields[name] = True
            elif name == "blocks":
                width, k0, count, interleave, transpose = map(int, numbers)
                fields[name] = width, k0, count, interleave, transpose
            elif name == "surplus":
                (fields[name],) = map(int, numbers)
            else:
                fields["dtype"] = DType(name)
        return cls(**fields)

    def check(self, operand: str, is_transposed: bool, usual: DType) -> None:
        """Raises ValueError unless that operand can be held so."""
        is_factor, dtype = operand in "ab", self.dtype or usual
        rules = {
            f"{dtype} is not one of {', '.join(map(str, (*FLOATS, *BLOCK_FORMATS)))}": not dtype.is_float,
            "only a and b can be quantised, reshaped or an image": not is_factor
            and bool(self.block_format or self.blocks or self.image),
            "a quantised operand lies along K, so A is plain and B column-major": bool(self.block_format)
            and is_transposed != (operand == "b"),
            "a quantised operand cannot be reshaped or an image": bool(self.block_format)
            and bool(self.blocks or self.image),
            "only a quantised operand has codes and scales": self.split and not self.block_format,
            "an image holds f32 or f16": self.image and dtype not in (DType.F32, DType.F16),
            "a reshaped operand is not also column-major": bool(self.blocks) and is_transposed,
            "blocks are three sizes from 1 to 4096, and two flags": bool(self.blocks)
            and (
                len(self.blocks) != 5
                or not all(1 <= size <= 4096 for size in self.blocks[:3])
                or not {0, 1} >= set(self.blocks[3:])
            ),
            "the readable part of a row is too long": not 0 <= self.surplus <= 2**20,
        }
        for rule in (rule for rule, is_broken in rules.items() if is_broken):
            raise ValueError(rule)


PLAIN = Encoding()
