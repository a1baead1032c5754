from tfops.llvm.tune import switches
from tfops.llvm.tune.search import Search

OFFERED = {"-a": ["-a"], "-b": ["-b=1", "-b=2"], "-c": ["-c"], "-idle": ["-idle"], "-no": ["-no"]}
SAVES = {"-a": 30, "-b=1": 5, "-b=2": 20, "-c": -10, "-idle": 0}


def size(choice):
    """`-c` pays only beside `-a`, and `-no` does not link."""
    if "-no" in choice:
        return None
    return 1000 - sum(SAVES[each] for each in choice) - 17 * ({"-a", "-c"} <= choice)


def searched(passes):
    search = Search(1000, OFFERED, lambda choices: list(map(size, choices)), passes)
    list(search.run())
    return search


def test_it_finds_the_best_value_and_a_switch_that_pays_only_beside_another():
    search = searched(lambda choice: True)
    assert (search.size, search.savings()) == (943, {"-a": 47, "-b=2": 20, "-c": 7})
    assert search.broken == {"-no": "the link fails with it"}


def test_a_switch_that_breaks_the_test_costs_none_of_the_others():
    search = searched(lambda choice: "-a" not in choice)
    assert (search.best, search.broken["-a"]) == ({"-b=2"}, "it breaks the test")


def test_the_commands_own_switches_and_those_that_the_linker_lacks_are_left_out():
    known = {"-enable-pre", "-disable-lsr", "-tail-merge-size"}
    words = [
        "ld.lld",
        "-mllvm",
        "--enable-pre=false",
        "-plugin-opt=-tail-merge-size=9",
        "--lto-O3",
    ]
    offered, left_out = switches.offered("x64", known, words)
    assert offered == {"-disable-lsr": ["-disable-lsr"]}
    assert left_out["-enable-pre"] == left_out["-tail-merge-size"] == "the link command sets it"
    assert left_out["-disable-machine-cse"] == "this linker does not have it"
