import unicodedata

import pytest

from real_jax.data.sources import label_files
from real_jax.support.errors import UsageError

ROWS = [("a.jpg", "café"), ("b c.PNG", "milk, 3%"), ("d.jpg", "007")]
BODY = 'a.jpg,café\nb c.PNG,"milk, 3%"\nd.jpg,007\n'
KNOWN = ["ant", "bee", "café", "milk, 3%", "label"]


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        path = tmp_path / "labels.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "path,label\n" + BODY,
        "Datei,Produkt\n" + BODY,
        "\ufeff" + unicodedata.normalize("NFD", BODY).replace("\n", "\r\n"),
        BODY.replace("\n", ",\r") + ",,\r",
        "Stock, June\n\nsep=,\nPath , Label \n" + BODY.replace(",c", ", c"),
        "a.jpg;café\n  \nb c.PNG;milk, 3%\nd.jpg;007",
        "Class\tfile\ncafé\ta.jpg\nmilk, 3%\tb c.PNG\n007\td.jpg\n",
        ',thumb,path,category,label\n0,t.jpg,a.jpg,x,café\n1,,b c.PNG,,"milk, 3%"\n2,,d.jpg,,007\n',
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(text, saved):
    assert label_files.read_labels(saved(text)) == ROWS


def test_no_row_is_taken_for_a_header_and_our_own_quoting_is_undone(saved):
    rows = label_files.read_labels(saved("a.cr2,ant\nb.jpg,'-10%\n"))
    assert rows == [("a.cr2", "ant"), ("b.jpg", "-10%")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("path,label\na.jpg,ant\nb.jpg,\n", "line 3, has no label"),
        ("path,label\n,ant\nb.jpg,bee\n", "line 2, has no image"),
        ("path,label\na.jpg,milk, 3%\n", "line 2, has more cells"),
        ('path,label\na.jpg,"ant\nb.jpg,bee\n', "line 2 has a misplaced quotation mark"),
        ("a.jpg,ant,insect\n", "any of the columns 2, 3"),
        ("a.jpg\nb.jpg\n", "not a table of images and labels"),
        ("", "not a table of images and labels"),
        (BODY.encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_faulty_or_ambiguous_table_is_refused(content, words, saved):
    with pytest.raises(UsageError, match=words):
        label_files.read_labels(saved(content))


def test_photos_are_found_from_the_tables_folder(saved, tmp_path):
    classes = label_files.read_photo_labels(saved("in\\a.jpg,ant\n/b.jpg,bee\nc.jpg,ant\n"))
    assert classes == {"ant": [f"{tmp_path}/in/a.jpg", f"{tmp_path}/c.jpg"], "bee": ["/b.jpg"]}


@pytest.mark.parametrize(
    "text",
    [
        "milk, 3%\ncafé\n",
        unicodedata.normalize("NFD", "\ufeffmilk, 3% \r\n\r\n\tcafé"),
        'Class name\n"milk, 3%"\ncafé\n',
        "Our subset\n\nid;name;count\n1;milk, 3%;20\n2;café;5\n;;\n",
    ],
)
def test_a_class_list_reads_the_same_however_it_is_saved(text, saved):
    assert label_files.read_class_names(saved(text), KNOWN) == ["milk, 3%", "café"]


def test_a_class_may_have_a_headers_name(saved):
    assert label_files.read_class_names(saved("label\nant\n"), KNOWN) == ["label", "ant"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ant\nbea\n", "line 2: .* 'bea'; its nearest name is 'bee'"),
        ("bea\nant\n", "line 1: .* 'bea'.* If that line is a header"),
        ("ant\nbee\nant\n", "line 1 and on line 3"),
        ("ant,bee\n", "any of the columns 1, 2"),
        ("class\n", "names no class"),
    ],
)
def test_a_faulty_class_list_is_refused(text, words, saved):
    with pytest.raises(UsageError, match=words):
        label_files.read_class_names(saved(text), KNOWN)
