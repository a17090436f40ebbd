import pytest

from probing.corpus import TargetSpec, identify, label
from probing.errors import InputError

CLEAN = "Zoë B-PER\nleft O\n\n# O\nNice B-LOC\n\n"
WORDS = (("Zoë", "left"), ("#", "Nice"))


def test_a_named_entity_set(load, cache):
    text = "-DOCSTART- -X- O\n\nEU NNP B-ORG\nsays VBZ O\n10\u00a0000 CD _\n"
    corpus = load(text, kind="columns", columns=["word", "xpos", "ner"])
    ner = TargetSpec(kind="column", column="ner")
    examples = label(corpus, ner, cache)
    assert corpus.words == (("EU", "says", "10\u00a0000"),) * 3
    assert (examples.classes, examples.labels.tolist()) == (("B-ORG", "O"), [0, 1] * 3)
    assert identify(corpus, ner).target == "column:ner"
    assert label(corpus, TargetSpec(kind="xpos"), cache).classes == ("CD", "NNP", "VBZ")
    with pytest.raises(InputError, match="has xpos, ner; choose one with target=column"):
        identify(corpus, TargetSpec())


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace(" ", " \t ").replace("\n", " \n ").rstrip(), {}),
        (CLEAN.replace(" ", "\t").replace("\n\n", "\n\t\n\n"), {"delimiter": "tab"}),
        ("token tag\n" + CLEAN, {"header": True}),
        ("# id = 1\n" + CLEAN, {"comment": "# id"}),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_data(load, text, options):
    corpus = load(text, kind="columns", **options)
    assert corpus.words == WORDS * 3
    assert corpus.columns["label"] == ("B-PER", "O", "O", "B-LOC") * 3


def test_with_tabs_a_word_may_hold_spaces_and_be_in_any_column(load):
    corpus = load("O\t10 000\n", kind="columns", delimiter="tab", columns=["ner", "word"])
    assert corpus.words[0] == ("10 000",)


@pytest.mark.parametrize(
    ("text", "options", "line", "cause"),
    [
        ("a O\nb\n", {}, 2, "found 1 column"),
        ("a O\n10 000\tO\n", {}, 2, "corpus.delimiter=tab"),
        ("a\tO\n\tO\n", {"delimiter": "tab"}, 2, "word is empty"),
        ("# id = 1\na O\n", {}, 1, "set corpus.comment"),
        ("a O\n\n# newdoc\nb O\n", {}, 3, "looks like a header or a comment"),
        ("Token Tag\na O\n", {}, 1, "looks like a header"),
        ("a O\nb O\n", {"header": True}, 1, "looks like a word"),
        ("a O\n\n#tag O\nb O\n", {"comment": "#"}, 3, "looks like a word"),
        ("a O\n#tag B-X\n", {"comment": "#"}, 2, "inside a sentence"),
        ('"a" "O"\n"b" "X"\n', {}, 1, "spreadsheet"),
        ("é O\n".encode("cp1252"), {}, 1, "not UTF-8"),
        pytest.param("a O\n" * 5001, {}, 1, "put a blank line", id="too long"),
    ],
)
def test_a_doubtful_line_is_refused(load, text, options, line, cause):
    with pytest.raises(InputError, match=rf"train\.txt, line {line}: .*{cause}"):
        load(text, kind="columns", **options)


def test_labels_in_the_place_of_words_are_refused(load):
    corpus = load("".join(f"O w{i}\nB-X v{i}\n\n" for i in range(30)), kind="columns")
    with pytest.raises(InputError, match="only 2 different words, such as 'B-X'"):
        identify(corpus, TargetSpec(kind="column", column="label"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("My corpus\na\tX\nb\tY\n", {}, "line 1: 'My corpus' has no tab"),
        ("My corpus\n\na\tX\nb\tY\n", {}, "line 1: 'My corpus' has no tab"),
        ("a\tX\nb\tY\n\nThe end\n", {}, "line 4: 'The end' has no tab"),
        ("label word\nX a\nY b\n", {"header": True}, "line 1: the file gives its columns as"),
        ("tag token\nX a\nY b\n", {"header": True}, "line 1: the file gives its columns as"),
        (
            "# global.columns = NE FORM\nX a\n",
            {"comment": "#"},
            "line 1: the file gives its columns",
        ),
    ],
)
def test_a_layout_that_the_file_shows_or_states_is_obeyed_or_refused(load, text, options, message):
    with pytest.raises(InputError, match=message):
        load(text, kind="columns", **options)


def test_a_stated_layout_that_agrees_and_a_word_between_spaces_are_read(load):
    text = "# global.columns = FORM NE\na\tX\nb Y\nc\tY\n"
    assert load(text, kind="columns", comment="#").words[0] == ("a", "b", "c")


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("en:Paris en:: en:de:x", "Paris : de:x"),
        ("en:see zh-min-nan:chhit es:ver", "see chhit ver"),
        ("en:Paris en:", "Paris en:"),
        ("http://a.b en:b c", None),
        ("http://a.b http://c.d", None),
        ("NOUN:dog VERB:runs", None),
        ("12:30 12:45", None),
    ],
)
def test_a_prefix_on_every_word_is_removed_and_named(load, caplog, written, read):
    corpus = load("".join(f"{word} O\n" for word in written.split()), kind="columns")
    assert corpus.words[0] == tuple((read or written).split())
    assert ("starts with a prefix (en:" in caplog.text) == bool(read)


def test_a_prefix_is_removed_from_the_only_split_that_has_it(load, caplog):
    corpus = load("Paris B\n", test="fr:Lyon B\n", kind="columns")
    assert corpus.words == (("Paris",), ("Paris",), ("Lyon",))
    assert "every word of test starts with a prefix (fr:)" in caplog.text


def test_a_prefix_leaves_the_written_text_too(load, conllu):
    assert load(conllu("en:Dogs en:bark")).written[0].text == "Dogs bark"


def test_a_prefix_can_be_kept_or_given(load, caplog):
    text = "en:Paris B\nen:Pisa O\n"
    for off in (False, None):
        assert load(text, kind="columns", strip_prefix=off).words[0] == ("en:Paris", "en:Pisa")
    assert load(text, kind="columns", strip_prefix="en:P").words[0] == ("aris", "isa")
    assert "prefix (" not in caplog.text
    with pytest.raises(InputError, match="'en:Paris' is not"):
        load(text, kind="columns", strip_prefix="fr:")
