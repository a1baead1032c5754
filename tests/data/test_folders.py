"""Folders, archives and compressed files, as Spark, Arrow and people leave them."""

import bz2
import gzip
import lzma
import zipfile
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfops import data


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


def read(paths, **options):
    notices = []
    (batch,) = data.read(paths, notice=notices.append, **options)
    return {name: column.tolist() for name, column in batch.items()}, " ".join(notices)


CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zlib": zlib.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
    "br": lambda content: pa.compress(content, "brotli", asbytes=True),
}


@pytest.mark.parametrize("codec", CODECS)
def test_compressed_files_in_a_folder_are_read(write, codec):
    write("d/a.csv", "x\n1\n")
    write(f"d/b.csv.{codec}", CODECS[codec](b"x\n2\n"))
    write(f"d/c.jsonl.{codec}", CODECS[codec](b'{"x": 3}\n'))
    assert read("d") == ({"x": [1, 2, 3]}, "")


@pytest.mark.parametrize("codec", CODECS)
def test_a_compressed_file_that_is_cut_off_is_named(write, codec):
    content = CODECS[codec](b"x\n" + b"".join(b"%d\n" % i for i in range(999)))
    with pytest.raises(ValueError, match=f"a.csv.{codec} is cut off"):
        read(write(f"a.csv.{codec}", content[:-9]))


def test_a_file_that_is_passed_over_is_named(write):
    write("d/a.csv", "x\n1\n")
    write("d/b.csv.7z", "?")
    write("d/_SUCCESS", "")
    columns, notices = read("d")
    assert columns == {"x": [1]}
    assert "b.csv.7z" in notices and "_SUCCESS" not in notices


@pytest.mark.parametrize("source", ["d", "d/**/*.csv"])
def test_a_linked_folder_is_read_once(write, tmp_path, source):
    write("d/a.csv", "x\n1\n")
    write("elsewhere/b.csv", "x\n2\n")
    for name in ("link", "twin"):
        (tmp_path / "d" / name).symlink_to(tmp_path / "elsewhere")
    assert read(source)[0] == {"x": [1, 2]}


def test_a_link_back_to_the_folder_is_not_followed(write, tmp_path):
    write("d/a.csv", "x\n1\n")
    (tmp_path / "d/loop").symlink_to(tmp_path / "d")
    columns, notices = read("d")
    assert columns == {"x": [1]} and "d/loop" in notices


@pytest.mark.parametrize("source", ["d", "d/**/*.csv"])
def test_sparks_unfinished_work_is_left_out(write, source):
    for name in ["part-0.csv", "_temporary/0/part-0.csv", ".part-0.csv"]:
        write(f"d/{name}", "x\n1\n")
    columns, notices = read(source)
    assert columns == {"x": [1]} and "_temporary/0/part-0.csv" in notices


@pytest.mark.parametrize("source", ["d", "d/*/*/*.parquet", ["d/year=2023", "d/year=2024"]])
def test_folders_called_key_equals_value_give_columns(write, source):
    write("d/year=2023/city=New%20York/part.parquet", {"x": [1, 2]})
    write("d/year=2024/city=__HIVE_DEFAULT_PARTITION__/part.parquet", {"x": [3]})
    expected = {"x": [1, 2, 3], "year": [2023, 2023, 2024]}
    assert read(source)[0] == expected
    assert read(source, kinds="all")[0] == expected | {"city": ["New York", "New York", ""]}


def test_parts_with_no_extension_are_read_in_a_given_format(write):
    for name, content in [("part-00000", "x\n1\n"), ("part-00001", "x\n2\n"), ("README", "Hi")]:
        write(f"d/{name}", content)
    assert read("d", format="csv")[0] == {"x": [1, 2]}
    with pytest.raises(FileNotFoundError, match="--format"):
        read("d")


EMPTY = {
    "parquet": {"x": pa.array([], pa.int64())},
    "csv": "x\n",
    "jsonl": "",
    "tfrecord": "",
    "tfrecord.gz": gzip.compress(b""),
    "log": '{"features": [{"name": "x", "type": "int64_t", "port": 0, "shape": [1]}]}\n',
}


@pytest.mark.parametrize("extension", EMPTY)
def test_a_part_with_no_rows_is_an_error_only_if_all_are(write, extension):
    for name in "ac":
        write(f"d/{name}.{extension}", EMPTY[extension])
    with pytest.raises(ValueError, match=f"a.{extension} is empty"):
        read("d")
    write("d/b.csv", "x\n1\n")
    columns, notices = read("d")
    assert columns == {"x": [1]} and f"a.{extension}" in notices and f"c.{extension}" in notices


def test_a_zip_archive_is_read_as_a_folder(write):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("k=1/a.csv", "x\n1\n")
        archive.write(write("b.parquet", {"x": [2]}), "k=2/b.parquet")
        archive.writestr("__MACOSX/k=1/._a.csv", "\0")
    assert read("a.zip") == ({"x": [1, 2], "k": [1, 2]}, "")
    with pytest.raises(ValueError, match="b.zip is cut off"):
        read(write("b.zip", "PK"))


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_that_keeps_deleted_rows_is_refused(write, log, kind):
    parts = [write(f"d/k=1/{name}.parquet", {"x": [1]}) for name in "ab"]
    with zipfile.ZipFile("d.zip", "w") as archive:
        for name in [*parts, write(f"d/{log}", "{}")]:
            archive.write(name)
    for source in ("d", "d/k=1", "d/*/*.parquet", parts, "d.zip"):
        with pytest.raises(ValueError, match=f"d(.zip)? is an? {kind} table"):
            read(source)
    assert read(parts[0])[0] == {"x": [1]}


@pytest.mark.parametrize("values", [["01234", "1234"], ["1.10", "1.1"], [str(2**64), "1"]])
def test_folders_whose_values_differ_are_kept_apart(write, values):
    for number, value in enumerate(values):
        write(f"d/n={number}/key={value}/a.parquet", {"x": [1]})
    assert read("d", kinds={"key": "word"})[0]["key"] == values


def test_a_folders_code_with_a_leading_zero_is_a_word(write):
    for value in ("01234", "1234"):
        write(f"d/zip={value}/a.csv", "x\n1\n")
    assert read("d", kinds="all")[0]["zip"] == ["01234", "1234"]
