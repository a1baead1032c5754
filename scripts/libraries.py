"""How to compile each held-out library and its own tests directly, for any target."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Library:
    """Paths are relative to the source tree.

    Attributes:
        api: What the names of its public functions start with, for a firmware link.
        internals: The other names that its tests use.
        programs: The sources of each test program.
        test: A shell command. `$BIN` holds the programs, each named as its first source is, and
            `$RUN` starts one.
    """

    sources: str
    flags: str = ""
    api: str = ""
    programs: tuple[str, ...] = ()
    test: str = 'for each in "$BIN"/*; do $RUN "$each" || exit; done'
    needs_exceptions: bool = False
    internals: tuple[str, ...] = ()

    @property
    def language(self) -> str:
        return "C" if self.sources.endswith(".c") else "C++"


# The libraries include these, and get their settings from `flags` instead.
EMPTY_HEADERS = ("expat_config.h", "jansson_private_config.h", "config.h")
_JANSSON_TESTS = "array chaos copy dump equal load loadb number object pack simple sprintf unpack"
HELD_OUT = {
    "expat": Library(
        "expat/lib/xmlparse.c expat/lib/xmlrole.c expat/lib/xmltok.c",
        "-Iexpat/lib -DXML_DTD -DXML_NS -DXML_CONTEXT_BYTES=1024 -DBYTEORDER=1234"
        " -DXML_POOR_ENTROPY",
        "XML_",
        ("expat/tests/runtests.c expat/tests/*data.c expat/tests/m*check.c",),
        # One test needs more than the 16 MB of the Cortex-M4 board.
        '$RUN "$BIN/runtests" >"$BIN.log" 2>&1 || { [ "$RUN" = on_board ] && '
        'grep -q test_varying_buffer_fills "$BIN.log" && grep -q "Failed: 1$" "$BIN.log"; }',
        internals=(
            "_INTERNAL_trim_to_complete_utf8_characters",
            "g_parseAttempts",
            "g_reparseDeferralEnabledDefault",
            "testingAccountingGetCountBytesDirect",
            "testingAccountingGetCountBytesIndirect",
            "unsignedCharToPrintable",
        ),
    ),
    "jansson": Library(
        "src/*.c",
        "-Isrc -Iandroid -DHAVE_STDINT_H -DHAVE_UNISTD_H",
        "json_",
        tuple(f"test/suites/api/test_{name}.c" for name in _JANSSON_TESTS.split()),
    ),
    "lz4": Library(
        "lib/*.c",
        "-Ilib -Iprograms -DXXH_NAMESPACE=LZ4_",
        "LZ4",
        ("tests/fuzzer.c", "tests/frametest.c"),
        # frametest needs more than the 16 MB of the Cortex-M4 board.
        '$RUN "$BIN/fuzzer" -s1 -i30 && '
        '{ [ "$RUN" = on_board ] || $RUN "$BIN/frametest" -s1 -i30; }',
    ),
    "muparser": Library(
        "src/*.cpp",
        "-Iinclude -DMUPARSER_DLL",
        programs=("test/t_ParserTest.cpp",),
        needs_exceptions=True,
    ),
    "hunspell": Library(
        "src/hunspell/*.cxx",
        '-Isrc/hunspell -DHAVE_ICONV -DICONV_CONST= -DHAVE_UNISTD_H -DPACKAGE_VERSION="1"'
        ' -DVERSION="1"',
        programs=(
            "src/tools/hunspell.cxx src/parsers/[!t]*parser.cxx src/parsers/textparser.cxx",
            "src/tools/analyze.cxx",
        ),
        # test.sh starts each program through `libtool --mode=execute`.
        test='cd tests && libtool() { shift; $RUN "$@"; } && export -f libtool && '
        'export LIBTOOL=libtool HUNSPELL="$BIN/hunspell" ANALYZE="$BIN/analyze" && '
        "for each in $(sed -n '/^TESTS/,/[^\\]$/p' Makefile.am | grep -o '^[^# ]*.dic'); "
        "do bash test.sh $each || exit; done",
    ),
    "benchmark": Library(
        "src/*[!n].cc",
        "-Iinclude -Isrc -DHAVE_STD_REGEX -DHAVE_STEADY_CLOCK",
        programs=tuple(f"test/{name}_test.cc" for name in ("basic", "options", "skip_with_error")),
        test='for each in "$BIN"/*; do $RUN "$each" --benchmark_min_time=0.001 || exit; done',
    ),
}
# The smallest of the training projects, for choosing settings.
TRAINING = {
    "zlib": Library("[acditzu]*.c"),
    "libyaml": Library(
        "src/*.c",
        '-Iinclude -DYAML_VERSION_STRING="0" -DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=0'
        " -DYAML_VERSION_PATCH=0",
        "yaml_",
    ),
    "double-conversion": Library("double-conversion/*.cc"),
    "tinyxml2": Library("tinyxml2.cpp"),
    "pugixml": Library("src/*.cpp", needs_exceptions=True),
    "libjsoncpp": Library("src/lib_json/*.cpp", "-Iinclude", needs_exceptions=True),
}
