"""How C spells types, numbers and names. Text from a user's data never becomes code."""

import re
import textwrap
from collections.abc import Iterable

import numpy as np

from tfops.codegen.values import Unsupported

_TYPES = {"bool": "bool", "float16": "float", "float32": "float", "float64": "double"}
_NUMBERS_IN_A_LINE = 8
# What C, C++, or a header that most programs include has taken.
_TAKEN = re.compile(
    """
    alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|co_await
    |co_return|co_yield|compl|concept|const|const_cast|consteval|constexpr|constinit|continue
    |decltype|default|delete|do|double|dynamic_cast|else|enum|explicit|export|extern|false|float
    |for|friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator
    |or|or_eq|private|protected|public|register|reinterpret_cast|requires|restrict|return|short
    |signed|sizeof|static|static_assert|static_cast|struct|switch|template|this|thread_local|throw
    |true|try|typedef|typeid|typename|typeof|typeof_unqual|union|unsigned|using|virtual|void
    |volatile|while|xor|xor_eq|(u?int\\d+|size|wchar|char\\d+)_t
    |errno|i386|linux|math_errhandling|stderr|stdin|stdout|unix
    |BIG_ENDIAN|BUFSIZ|BYTE_ORDER|EOF|HUGE_VAL[FL]?|INFINITY|LITTLE_ENDIAN|MATH_ERR(NO|EXCEPT)
    |MAXFLOAT|NAN|NULL|SNAN[FL]?|FP_(NAN|INFINITE|ZERO|(SUB)?NORMAL|(ILOGB|LLOGB|INT_|FAST_)\\w+)
    |M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|1_PI|2_PI|2_SQRTPI|SQRT2|SQRT1_2)(f\\d*x?|l)?
    |(U?INT\\w*|PTRDIFF|RAND|SIG_ATOMIC|SIZE|WCHAR|WINT)_(MAX|MIN|WIDTH)|TFOPS_\\w*[^_]
    """,
    re.VERBOSE,
)


def type_of(dtype: np.dtype) -> str:
    """The C type. A float16 is held in a float."""
    if dtype.kind == "O":
        return "const char *"
    return f"{dtype.name}_t" if dtype.kind in "iu" else _TYPES[dtype.name]


def declaration(dtype: np.dtype, name: str, size: int | None = None) -> str:
    """A variable, or an array of `size`. C has no empty arrays."""
    gap = "" if dtype.kind == "O" else " "
    return type_of(dtype) + gap + name + ("" if size is None else f"[{max(size, 1)}]")


def members(keys: Iterable[str]) -> list[str]:
    """A distinct name for each key: the key itself, with `_` after it if C has taken it."""
    names = [re.sub(r"^(?![A-Za-z])", "x", re.sub(r"(?a)\W", "_", key)) for key in keys]
    wanted, given = set(names), dict[str, None]()
    for own in names:
        name = own
        while _TAKEN.fullmatch(name) or name in given or (name != own and name in wanted):
            name += "_"
        given[name] = None
    return list(given)


def numbers(array: np.ndarray) -> str:
    """The elements, with commas between them. Each reads back as the very same number."""
    elements = array.ravel().tolist()
    if array.dtype.kind == "f":
        form = "%#.17g" if array.dtype == np.float64 else "%#.9gf"
    else:
        form = "%du" if array.dtype == np.uint64 else "%d"
    lines, rest = divmod(len(elements), _NUMBERS_IN_A_LINE)
    template = [",".join([form] * _NUMBERS_IN_A_LINE)] * lines
    if rest:
        template.append(",".join([form] * rest))
    text = ",\n".join(template) % tuple(elements)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        return re.sub("inff?", "TFOPS_INFINITY", re.sub("nanf?", "TFOPS_NAN", text))
    # C reads a negative number as a positive one with a sign, and the least int64 has no such one.
    return text.replace("-9223372036854775808", "INT64_MIN")


def utf8(word: str) -> bytes:
    """A word's bytes, as a caller passes them."""
    if "\0" in word:
        raise Unsupported(f"the word {word!r} holds a zero byte, which ends a string in C")
    return word.encode(errors="surrogateescape")


def quoted(text: object) -> str:
    """A user's text for a comment. `repr` escapes line breaks and all that cannot be seen."""
    return repr(str(text))


def comment(text: str, indent: str = "") -> str:
    """A comment, which nothing in `text` can end. Lines that start with a space are not wrapped."""
    text = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text)
    lines: list[str] = []
    for line in text.split("\n"):
        if line and not line.startswith(" "):
            lines += textwrap.wrap(line, 94 - len(indent), break_long_words=False)
        else:
            lines.append(line)
    if len(lines) == 1:
        return f"{indent}/* {lines[0]} */"
    # Each line starts with "* ", so a backslash that joins it to the last cannot make "*/" either.
    body = "".join(f"{indent} * {line}".rstrip() + "\n" for line in lines)
    return f"{indent}/*\n{body}{indent} */"
