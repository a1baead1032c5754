"""Records clang's own -Oz inlining decisions as the traces that `tfops demo` uses.

python -m scripts.training_corpus WORK_DIR
python -m scripts.demo_traces WORK_DIR/corpus
"""

import sys
from pathlib import Path

from tfops import data
from tfops.llvm import corpus, recording
from tfops.workers import threads

_TRACES = Path(__file__).parent.parent / "tfops/traces"
_PROJECTS = ("double-conversion", "leveldb", "libjsoncpp", "libyaml", "lua5.4", "tinyxml2", "zlib")


def main() -> None:
    modules = corpus.Corpus(sys.argv[1])
    for project in _PROJECTS:
        specs = [spec for spec in modules.module_specs if spec.name.startswith(f"{project}/")]
        loaded = map(modules.load_module_spec, sorted(specs, key=lambda spec: spec.name))
        recorded = [
            each
            for each in threads.commands_in_order(recording.record_module, loaded)
            if each.steps
        ]
        path = _TRACES / f"{project}.tfrecord.gz"
        data.write_episodes(path, [each.episode for each in recorded])
        decisions = sum(each.steps for each in recorded)
        print(f"{project}: {len(recorded)} modules, {decisions:,} decisions")


if __name__ == "__main__":
    main()
